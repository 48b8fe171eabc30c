package install

import (
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func binding(pod *v1.Pod, annotations map[string]string) *v1.Binding {
	return &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Annotations: annotations},
		Target:     v1.ObjectReference{Kind: "Node", Name: "n"},
	}
}

// guarded returns the annotations of a bound pod that nobody may change.
func guarded() map[string]string {
	annotations := maps.Clone(assigned)
	annotations[podports.RequestPrefix+"game"] = "udp,count=2"
	return annotations
}

func TestOnlyTheSchedulerBindsPorts(t *testing.T) {
	u, namespace := tenant(t)
	pod := shared.Create(t, testenv.Pod(namespace, "p", "game: udp,count=2"))
	const want = "only " + schedulerUser + " may assign host ports"
	for key, value := range guarded() {
		forged := binding(pod, map[string]string{key: value})
		if err := refusal(u.CoreV1().Pods(namespace).Bind(t.Context(), forged, metav1.CreateOptions{}), want); err != nil {
			t.Errorf("pods/binding with %s: %v", key, err)
		}
		if err := refusal(u.CoreV1().RESTClient().Post().Namespace(namespace).Resource("bindings").Body(forged).Do(t.Context()).Error(), want); err != nil {
			t.Errorf("bindings with %s: %v", key, err)
		}
	}
	testenv.Must(t, as(shared, schedulerUser).CoreV1().Pods(namespace).Bind(t.Context(), binding(pod, assigned), metav1.CreateOptions{}))
}

func TestRequestsAndAssignmentsAreFrozen(t *testing.T) {
	u, namespace := tenant(t)
	plain := shared.Create(t, plainPod(namespace, "plain"))
	bound := shared.Create(t, testenv.Pod(namespace, "bound", "game: udp,count=2"))
	testenv.Must(t, as(shared, schedulerUser).CoreV1().Pods(namespace).Bind(t.Context(), binding(bound, assigned), metav1.CreateOptions{}))
	bound = shared.Bound(t, bound)

	pods, options := u.CoreV1().Pods(namespace), metav1.UpdateOptions{DryRun: dryRun.DryRun}
	check := func(what string, pod *v1.Pod, want string, edit func(*metav1.ObjectMeta)) {
		pod = pod.DeepCopy()
		edit(&pod.ObjectMeta)
		_, podErr := pods.Update(t.Context(), pod, options)
		_, statusErr := pods.UpdateStatus(t.Context(), pod, options)
		for resource, err := range map[string]error{"pods": podErr, "pods/status": statusErr} {
			if err := refusal(err, want); err != nil {
				t.Errorf("%s through %s: %v", what, resource, err)
			}
		}
	}
	const want = "cannot be added, changed or removed"
	for key, value := range guarded() {
		check("adding "+key, plain, want, func(m *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(m, key, value) })
		check("changing "+key, bound, want, func(m *metav1.ObjectMeta) { m.Annotations[key] = "22" })
		check("removing "+key, bound, want, func(m *metav1.ObjectMeta) { delete(m.Annotations, key) })
	}
	check("forging what was replaced", bound, want, func(m *metav1.ObjectMeta) { m.Annotations["hostports.dev/replaced"] = "web:80/TCP" })
	check("removing all", bound, want, func(m *metav1.ObjectMeta) { m.Annotations = nil })
	check("adding another annotation", bound, "", func(m *metav1.ObjectMeta) { m.Annotations["note"] = "x" })
	check("adding a label", bound, "", func(m *metav1.ObjectMeta) { m.Labels = map[string]string{"a": "b"} })
}
