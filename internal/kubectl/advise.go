package kubectl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hostports.dev/scheduler/internal/kubectl/advice"
	"hostports.dev/scheduler/internal/kubectl/output"
)

// This file hands the files' Services, ConfigMaps and Secrets to package advice, and prints what that says.

// addToManifest passes over an object of any other kind.
func (o *explainOptions) addToManifest(in *input, object *unstructured.Unstructured, namespace string) error {
	switch object.GroupVersionKind() {
	case v1.SchemeGroupVersion.WithKind("ConfigMap"):
		var configMap v1.ConfigMap
		if _, err := decode(object.Object, &configMap); err != nil {
			return err
		}
		configMap.Namespace = namespace
		in.manifest.AddConfigMap(&configMap)
	case v1.SchemeGroupVersion.WithKind("Secret"):
		var secret v1.Secret
		if _, err := decode(object.Object, &secret); err != nil { // the error could quote a value
			return errors.New("it cannot be read: give data strings in base64, and stringData, labels and annotations strings")
		}
		secret.Namespace = namespace
		in.manifest.AddSecret(&secret)
	case v1.SchemeGroupVersion.WithKind("Service"):
		var service v1.Service
		if _, err := decode(object.Object, &service); err != nil {
			return err
		}
		service.Namespace = namespace
		warnings, refusal := in.manifest.AddService(&service)
		for _, warning := range warnings {
			o.console.Warnf("service/%s: %s", service.Name, warning)
		}
		if refusal != nil {
			in.refused = append(in.refused, &Explanation{
				Object: "service/" + service.Name, Namespace: namespace, Fits: No, Reason: notAdmitted, Message: fmt.Sprintf("Admission would refuse it: %v.", refusal),
			})
		}
	}
	return nil
}

var leftoverColumns = []output.Column[advice.Leftover]{
	{Header: "NUMBER", Cell: func(l advice.Leftover) string { return strconv.Itoa(int(l.Number)) }},
	{Header: "REQUEST", Cell: func(l advice.Leftover) string { return l.Request }, Wide: true},
	{Header: "STANDS-IN", Cell: func(l advice.Leftover) string { return l.Where }},
	{Header: "WRITE", Cell: func(l advice.Leftover) string { return l.Write }},
}

func (o *explainOptions) printAdvice(a advice.Advice) error {
	var b strings.Builder
	say := func(format string, args ...any) { b.WriteString(output.Line(fmt.Sprintf(format, args...)) + "\n") }
	if a.Frees {
		say("It has fixed host ports, so a node can run only one such pod. The annotations below have them assigned instead.")
	}
	if len(a.Leftovers) > 0 {
		say("The process has to listen on the assigned ports, and their old numbers still stand in %d place(s):", len(a.Leftovers))
		if err := output.List(&b, o.output, leftoverColumns, slices.Values(a.Leftovers)); err != nil {
			return err
		}
	}
	for i, annotation := range a.Annotations {
		if annotation.Service != "" {
			say("Annotate service/%s with:", annotation.Service)
		} else if i == 0 {
			say("Annotate the pod or its template with:")
		}
		say("  %s: %q", annotation.Key, annotation.Value)
	}
	for _, note := range a.Notes {
		say("%s", note)
	}
	if b.Len() == 0 {
		return nil
	}
	_, err := fmt.Fprint(o.Out, "\n", b.String())
	return err
}
