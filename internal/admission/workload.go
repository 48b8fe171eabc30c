package admission

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Workload is an object that makes pods. Its author would not see those pods being refused.
type Workload struct {
	Kind string
	// Outer has the object's own metadata, and that of a CronJob's job template.
	Outer []metav1.ObjectMeta
	// Pod is what PodOf makes of its template.
	Pod *v1.Pod
	// Indexes is what IndexesOf says of a Job, or of a CronJob's.
	Indexes int
}

// IndexesOf returns how many indexes a Job's pods have between them, which is 0 unless its completionMode is Indexed.
func IndexesOf(job *batchv1.JobSpec) int {
	if ptr.Deref(job.CompletionMode, "") != batchv1.IndexedCompletion {
		return 0
	}
	return int(ptr.Deref(job.Completions, 1))
}

// PodOf returns a template's pod, with those of the API server's defaults that affect host ports.
func PodOf(template *v1.PodTemplateSpec) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	for c := range allContainers(pod) {
		for i := range c.Ports {
			if port := &c.Ports[i]; pod.Spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
		}
	}
	return pod
}

// AdmitWorkload refuses a workload whose pods would be refused, unless that is for a port which another pod has for now.
// It returns their warnings after its own. It changes w.Pod into the first of those pods, as AdmitPod leaves it. The workload itself is stored as it was written.
func (r Rules) AdmitWorkload(w Workload) ([]string, error) {
	r.ofTemplate = true
	if err := r.checkFollowers(w); err != nil {
		return nil, err
	}
	first, missing := w.Member(0)
	*w.Pod = *first
	warnings, err := r.AdmitPod(w.Pod)
	if err != nil || !r.Validate {
		return warnings, err
	}
	requests, _ := podports.Requests(w.Pod) // AdmitPod has refused a bad one
	own := w.Misplaced()
	for _, label := range missing { // another webhook may add it
		own = append(own, fmt.Sprintf("the pod template lacks a value for the label %s, which group names, and pods without one will be refused: add it to the template's labels", label))
	}
	if w.isJob() || w.Kind == "StatefulSet" {
		own = withoutEmpty(append(own, unsharedRendezvous(w.Pod, requests)))
	}
	if claims.Wanted(requests) > 0 && w.Kind != "StatefulSet" {
		own = append(own, "keep holds ports for a pod's name, and these pods get new names, so they never come back to them: use a StatefulSet, or drop keep")
	}
	return append(own, warnings...), nil
}

// Misplaced returns warnings on our annotations that are on the workload, and not on its pod template.
func (w Workload) Misplaced() (warnings []string) {
	var keys []string
	for i := range w.Outer {
		warnings = append(warnings, misspelt(&w.Outer[i]))
		for key := range w.Outer[i].Annotations {
			if isAuthorsKey(key) && !metav1.HasAnnotation(w.Pod.ObjectMeta, key) {
				keys = append(keys, key)
			}
		}
	}
	if len(keys) > 0 {
		warnings = append(warnings, fmt.Sprintf("annotation %s does nothing on the %s itself: move it to the pod template's annotations", slices.Min(keys), w.Kind))
	}
	return withoutEmpty(warnings)
}
