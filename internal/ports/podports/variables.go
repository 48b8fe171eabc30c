package podports

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/text"
)

// This file names the environment variables through which containers learn their ports.

// VariablePrefix starts the name of each variable that delivers a port or an address.
const VariablePrefix = "HOSTPORT_"

// Variable returns the name of a request's variable: HOSTPORT_MY_GAME for my-game.
func Variable(request string) string {
	return VariablePrefix + strings.ToUpper(strings.ReplaceAll(request, "-", "_"))
}

// Variables returns the HOSTPORT_ variables of a pod with these requests.
func Variables(requests []Request) (variables []v1.EnvVar) {
	for _, r := range requests {
		variables = append(variables, FromAnnotation(Variable(r.Name), PortPrefix+r.Name))
	}
	for _, r := range requests {
		if r.CountGiven {
			variables = append(variables, FromAnnotation(Variable("last-"+r.Name), LastPortPrefix+r.Name))
		}
	}
	return append(variables,
		FromAnnotation(Variable("address"), AddressKey),
		FromAnnotation(Variable("address-ipv4"), AddressIPv4Key),
		FromAnnotation(Variable("address-ipv6"), AddressIPv6Key))
}

// FromAnnotation returns a variable that the kubelet fills in from one of the pod's annotations.
func FromAnnotation(name, key string) v1.EnvVar {
	return v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath(key)}}}
}

func fieldPath(key string) string { return "metadata.annotations['" + key + "']" }

// AnnotationRead returns the key of the annotation that a variable reads, or "".
func AnnotationRead(variable v1.EnvVar) string {
	if variable.ValueFrom == nil || variable.ValueFrom.FieldRef == nil {
		return ""
	}
	if key, ok := strings.CutPrefix(variable.ValueFrom.FieldRef.FieldPath, "metadata.annotations['"); ok {
		return strings.TrimSuffix(key, "']")
	}
	return ""
}

var variableName = regexp.MustCompile(`^[A-Za-z_][-._A-Za-z0-9]*$`)

// CheckVariable says why a user may not have admission set a variable of this name.
func CheckVariable(name string) error {
	switch {
	case !variableName.MatchString(name):
		return fmt.Errorf(`env is %s: write a variable's name, of letters, digits, "_", "-" and ".", such as RTP_PORT`, text.Quote(name))
	case strings.HasPrefix(name, VariablePrefix), strings.HasPrefix(name, "HOSTPORTS_"):
		return errors.New("variables that start with HOSTPORT_ or HOSTPORTS_ are set for you: give env another name, or drop it")
	}
	return nil
}
