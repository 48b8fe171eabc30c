package kubectl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/resource"
	kjson "sigs.k8s.io/json"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kubectl/advice"
	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// subject is a pod to explain: one that exists, or one that a template would make.
type subject struct {
	// title is KIND/NAME, and the template's path if the object has several.
	title string
	pod   *v1.Pod
	live  bool
	// object is set for a pod or a workload of a built-in kind, and workload for the latter.
	object   *unstructured.Unstructured
	workload *workload
	// exists says that the cluster has the object, and changed that the file gives it another pod template.
	exists, changed bool
	advice          advice.Advice

	// admit sets the rest. own has the workload's pods that exist.
	own map[types.UID]*cluster.Pod
	// admitted says that pod is the result of a dry run. refusal is set if the dry run failed.
	admitted bool
	refusal  string
}

// input is what the command's arguments or files hold.
type input struct {
	subjects []*subject
	// others has KIND/NAME for each object in the files.
	others sets.Set[string]
	// namespaces has the labels of the Namespace objects in the files.
	namespaces map[string]map[string]string
	pools      []v1alpha1.HostPortPool
	manifest   advice.Manifest
	// refused has the Services that admission would refuse.
	refused []*Explanation
}

// quotedDocument matches the errors that go on to quote their input, which may be a Secret.
var quotedDocument = regexp.MustCompile(`(?s)(is missing|invalid map key|unknown anchor|unsupported map key|cannot decode !!\w+).*`)

func (o *explainOptions) read(args []string) (*input, error) {
	files := o.files.ToOptions()
	live := len(files.Filenames) == 0 && files.Kustomize == ""
	if live == (len(args) == 0) {
		return nil, errors.New("give either a pod's name, or -f FILE")
	}
	builder := resource.NewBuilder(o.config).Unstructured().Flatten()
	if live {
		builder.NamespaceParam(o.namespace).ResourceNames("pods", args...)
	} else {
		// Local, so that a workload whose CRD is not installed yet can be read too.
		builder.Local().FilenameParam(false, &files)
	}
	infos, err := builder.Do().Infos()
	if err != nil {
		return nil, errors.New(quotedDocument.ReplaceAllString(err.Error(), "$1"))
	}
	in := &input{others: sets.New[string](), namespaces: map[string]map[string]string{}}
	for _, info := range infos {
		object, ok := info.Object.(*unstructured.Unstructured)
		if !ok {
			continue
		}
		in.others.Insert(object.GetKind() + "/" + object.GetName())
		switch object.GetKind() {
		case "Namespace":
			in.namespaces[object.GetName()] = object.GetLabels()
		case "HostPortPool":
			var pool v1alpha1.HostPortPool
			if _, err := decode(object.Object, &pool); err != nil {
				return nil, fmt.Errorf("%s: HostPortPool %s: %w", info.Source, object.GetName(), err)
			}
			in.pools = append(in.pools, pool)
		}
		namespace := cmp.Or(object.GetNamespace(), o.namespace)
		if err := cmp.Or(checkKind(object), o.addToManifest(in, object, namespace)); err != nil {
			return nil, fmt.Errorf("%s: %s %s: %w", info.Source, object.GetKind(), object.GetName(), err)
		}
		subjects, err := o.subjectsIn(object, namespace, live)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(info.Source, "server"), err)
		}
		if own := object.GetNamespace(); len(subjects) > 0 && o.namespaceGiven && own != "" && own != o.namespace {
			return nil, fmt.Errorf("%s is in namespace %q, not %q: change or leave out --namespace", subjects[0].title, own, o.namespace)
		}
		in.subjects = append(in.subjects, subjects...)
	}
	if len(in.subjects) == 0 {
		return nil, errors.New("found no pod, and no workload with a pod template")
	}
	if !live {
		for _, s := range in.subjects {
			s.advice = in.manifest.For(s.pod)
		}
	}
	return in, nil
}

func (o *explainOptions) subjectsIn(object *unstructured.Unstructured, namespace string, live bool) ([]*subject, error) {
	name := cmp.Or(object.GetName(), object.GetGenerateName())
	title := strings.ToLower(object.GetKind()) + "/" + name
	templates := map[string]map[string]any{}
	findTemplates(object.Object, "", templates)
	_, isPod := templates[""]
	var subjects []*subject
	for _, path := range slices.Sorted(maps.Keys(templates)) {
		s := &subject{title: title, pod: &v1.Pod{}, live: live && isPod, exists: live}
		if len(templates) > 1 {
			s.title += " at " + path
		}
		unknown, err := decode(templates[path], s.pod)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.title, err)
		}
		if !s.live {
			for _, field := range unknown {
				o.console.Warnf("%s: %v", s.title, field)
			}
			s.pod = podOf(&v1.PodTemplateSpec{ObjectMeta: s.pod.ObjectMeta, Spec: s.pod.Spec}, namespace, name)
		}
		if !isPod && podports.AsksForGroup(s.pod) {
			// An operator may add any label. Its pod is tried as the leader, which needs the most.
			podports.AsMember(s.pod, metav1.OwnerReference{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Name: name, UID: admission.TemplateUID}, "0")
		}
		subjects = append(subjects, s)
	}
	if len(subjects) == 0 {
		return nil, nil
	}
	if !isPod {
		// A request on the object is in its place if any of the templates has it too.
		all := &v1.Pod{}
		for _, s := range subjects {
			all.Annotations = labels.Merge(all.Annotations, s.pod.Annotations)
		}
		outer := metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
		for _, warning := range (admission.Workload{Kind: object.GetKind(), Outer: []metav1.ObjectMeta{outer}, Pod: all}).Misplaced() {
			o.console.Warnf("%s", warning)
		}
	}
	s := subjects[0]
	var err error
	if s.workload, err = workloadOf(object); err != nil {
		return nil, fmt.Errorf("%s: %w", title, err)
	}
	if s.workload != nil {
		s.pod = s.workload.pod(namespace, name)
	}
	if s.workload != nil || object.GroupVersionKind() == v1.SchemeGroupVersion.WithKind("Pod") {
		s.object = object.DeepCopy()
		// An empty "metadata:" means the same as none, but no field can be set under it.
		if s.object.Object["metadata"] == nil {
			delete(s.object.Object, "metadata")
		}
		s.object.SetNamespace(namespace)
	}
	return subjects, nil
}

// decode goes through JSON, whose errors name the field that is wrong.
func decode(object map[string]any, into runtime.Object) (unknownFields []error, err error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return kjson.UnmarshalStrict(data, into)
}

// findTemplates finds, by path, whatever has a spec with containers. That serves
// every kind of workload, custom ones too.
func findTemplates(value any, path string, found map[string]map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		if containers, _, _ := unstructured.NestedFieldNoCopy(value, "spec", "containers"); containers != nil {
			found[path] = value
			return
		}
		for key, child := range value {
			if key != "status" && key != "metadata" {
				findTemplates(child, path+"."+key, found)
			}
		}
	case []any:
		for i, child := range value {
			findTemplates(child, fmt.Sprintf("%s[%d]", path, i), found)
		}
	}
}
