// Package advice owns what "explain -f" tells the author of a manifest to write: the annotations that free a pod
// from its fixed host ports, and the places where a number that a request replaces still stands. It does no I/O.
//
// Of a Secret it tells the keys and the lines that have such a number, and nothing else.
package advice

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Advice is for one pod or pod template.
type Advice struct {
	// Frees says that the pod has fixed host ports and no request. The rest then assumes the requests among the Annotations.
	Frees     bool       `json:"frees,omitempty"`
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// Annotations are all that the advice adds or changes, with their whole values.
	Annotations []Annotation `json:"annotations,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
}

// Leftover is a place that has a number on which the process no longer listens.
type Leftover struct {
	Number  int32  `json:"number"`
	Request string `json:"request"`
	Where   string `json:"where"`
	Write   string `json:"write"`
}

// Annotation is one to set on the pod template, or on a Service.
type Annotation struct {
	Service string `json:"service,omitempty"`
	Key     string `json:"key"`
	Value   string `json:"value"`
}

// review is the work on one pod.
type review struct {
	Advice
	manifest *Manifest
	// pod is a copy, which takes the annotations as they are advised.
	pod *v1.Pod
	// written has the annotations that it came with.
	written  map[string]string
	requests []podports.Request
	// missing has the ConfigMaps and Secrets that the pod uses and the manifest lacks.
	missing sets.Set[source]
}

// For reviews a pod, as its author wrote it, together with the rest of the manifest.
func (m *Manifest) For(written *v1.Pod) Advice {
	r := &review{manifest: m, pod: written.DeepCopy(), written: written.Annotations, missing: sets.New[source]()}
	if !podports.HasRequests(r.pod) {
		r.free()
	}
	r.requests, _ = podports.Requests(r.pod) // a bad request is refused with its own message
	r.checkFileOptions()
	if slices.ContainsFunc(r.requests, podports.Request.Moves) {
		r.searchContainers()
		r.searchFiles()
		r.searchServices()
	}
	r.noteMissing()
	var onPod []Annotation
	for _, key := range slices.Sorted(maps.Keys(r.pod.Annotations)) {
		if value := r.pod.Annotations[key]; value != written.Annotations[key] {
			onPod = append(onPod, Annotation{Key: key, Value: value})
		}
	}
	if r.Annotations = append(onPod, r.Annotations...); len(onPod) > 0 {
		r.tryAnnotations()
	}
	return r.Advice
}

func (r *review) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&r.pod.ObjectMeta, key, value)
}

func (r *review) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *review) report(old oldNumber, where, write string) {
	r.Leftovers = append(r.Leftovers, Leftover{Number: old.number, Request: old.request.Name, Where: where, Write: write})
}

func (r *review) noteMissing() {
	var names []string
	for s := range r.missing {
		names = append(names, s.String())
	}
	if slices.Sort(names); len(names) > 0 {
		r.notef("Not searched, because the files do not have them: %s.", strings.Join(names, ", "))
	}
}

// tryAnnotations notes what would be wrong with the pod on any installation, once it has the annotations.
func (r *review) tryAnnotations() {
	rules := admission.Rules{Settings: admission.Settings{
		SchedulerName: cmp.Or(r.pod.Spec.SchedulerName, v1.DefaultSchedulerName),
		Mutate:        true, Validate: true, Probes: true, Claims: true, MaxKeptPorts: math.MaxInt,
	}}
	if _, err := rules.AdmitPod(r.pod); err != nil {
		r.notef("The annotations are not enough, because admission would refuse the pod: %v.", err)
	}
}
