package kubectl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	kjson "sigs.k8s.io/json"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/pkg/podports"
)

// subject is a pod to explain: one that exists, or one that a template would make.
type subject struct {
	// title is KIND/NAME, and the template's path if the object has several.
	title string
	pod   *v1.Pod
	live  bool
}

// input is what the command's arguments or files hold.
type input struct {
	subjects []subject
	// namespaces has the labels of the Namespace objects in the files.
	namespaces map[string]map[string]string
	pools      []v1alpha1.HostPortPool
}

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
		return nil, err
	}
	in := &input{namespaces: map[string]map[string]string{}}
	for _, info := range infos {
		object, ok := info.Object.(*unstructured.Unstructured)
		if !ok {
			continue
		}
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
		subjects, err := o.subjectsIn(object, cmp.Or(object.GetNamespace(), o.namespace), live)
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
	return in, nil
}

func (o *explainOptions) subjectsIn(object *unstructured.Unstructured, namespace string, live bool) ([]subject, error) {
	name := cmp.Or(object.GetName(), object.GetGenerateName())
	title := strings.ToLower(object.GetKind()) + "/" + name
	templates := map[string]map[string]any{}
	findTemplates(object.Object, "", templates)
	_, isPod := templates[""]
	if !isPod && len(templates) > 0 && podports.HasRequests(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: object.GetAnnotations()}}) {
		o.console.Warnf("%s has requests among its own annotations, where they do nothing: move them to the pod template's", title)
	}
	var subjects []subject
	for _, path := range slices.Sorted(maps.Keys(templates)) {
		s := subject{title: title, pod: &v1.Pod{}, live: live && isPod}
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
			asCreated(s.pod, namespace, name)
		}
		subjects = append(subjects, s)
	}
	return subjects, nil
}

// decode goes through JSON, whose errors name the field that is wrong.
func decode(object map[string]any, into metav1.Object) (unknownFields []error, err error) {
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

// asCreated applies those of the API server's defaults that affect host ports.
func asCreated(pod *v1.Pod, namespace, name string) {
	pod.Namespace, pod.Name, pod.UID, pod.Status = namespace, name, "", v1.PodStatus{}
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	if !pod.Spec.HostNetwork {
		return
	}
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for i := range c.Ports {
			c.Ports[i].HostPort = cmp.Or(c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
}
