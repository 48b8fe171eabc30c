package view_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

func TestRulesReadAShrunkenPodAsTheWholeOne(t *testing.T) {
	pod := looptest.Pod("a/p", "tcp,count=2,keep")
	pod.Annotations["note"] = "large"
	pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "b", LivenessProbe: &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{}}}})
	pod.Spec.InitContainers = []v1.Container{{Name: "side", RestartPolicy: new(v1.ContainerRestartPolicyAlways), Ports: []v1.ContainerPort{{Name: "web", ContainerPort: 80, HostPort: 80}}}}
	pod = looptest.Bound(pod, "n", 20000)
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "m"}}

	small := view.ShrinkPod(pod)
	wholeHeld, _ := podports.Holdings(pod)
	smallHeld, err := podports.Holdings(small)
	if err != nil || len(smallHeld) != 2 || !slices.Equal(wholeHeld, smallHeld) {
		t.Errorf("it holds %v, %v; want %v", smallHeld, err, wholeHeld)
	}
	if diff := cmp.Diff(services.Ports(pod), services.Ports(small)) + cmp.Diff(admission.Mistakes(pod), view.Mistakes(small)) + cmp.Diff(small, view.ShrinkPod(small)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if len(view.Mistakes(small)) == 0 || small.Annotations["note"] != "" || small.ManagedFields != nil || len(small.Spec.Containers) > 0 {
		t.Errorf("the cache would keep %+v", small)
	}
}

func TestPodsAreFoundByEachPortOfABlock(t *testing.T) {
	r := looptest.New(t, looptest.Bound(looptest.Pod("a/p", "udp,count=100"), "n", 20010))
	for port, want := range map[int]int{19900: 0, 20010: 1, 20060: 1, 20109: 1, 20200: 0} {
		if pods, err := view.Pods(t.Context(), r.Client, view.AssignedNear(port)); err != nil || len(pods) != want {
			t.Errorf("near %d there are %d pods, %v; want %d", port, len(pods), err, want)
		}
	}
}
