package view_test

import (
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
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

func TestNeighboursAreOnTheSameNode(t *testing.T) {
	pod := looptest.Bound(looptest.Pod("a/p", "udp,count=200"), "n", 20010)
	static := looptest.Pod("b/static", "")
	static.Spec.NodeName, static.Spec.Containers[0].Ports = "n", []v1.ContainerPort{{HostPort: 20200}, {HostPort: 20010}, {HostPort: 30000}}
	r := looptest.New(t, pod, static, looptest.Bound(looptest.Pod("a/far", "udp"), "n", 21000), looptest.Bound(looptest.Pod("a/elsewhere", "udp"), "m", 20010))
	if near, err := r.Env.Holders.Neighbours(t.Context(), r.Client, pod); err != nil || len(near) != 1 || near[0].Name != "static" {
		t.Errorf("the neighbours are %v, %v; want only the static pod", near, err)
	}
	if pods, err := view.Pods(t.Context(), r.Client, view.AssignedNear(30000)); err != nil || len(pods) > 0 {
		t.Errorf("a static port counts as assigned: %v, %v", pods, err)
	}
}

func TestTheTableLastsUntilAPoolChanges(t *testing.T) {
	args := looptest.New(t).Env.Args
	for name, c := range map[string]struct {
		change func(*v1alpha1.HostPortPoolList)
		lasts  bool
	}{
		"status":    {func(l *v1alpha1.HostPortPoolList) { l.Items[0].Status.Used++ }, true},
		"order":     {func(l *v1alpha1.HostPortPoolList) { slices.Reverse(l.Items) }, true},
		"ports":     {func(l *v1alpha1.HostPortPoolList) { l.Items[0].Spec.Ports = "9000" }, false},
		"recreated": {func(l *v1alpha1.HostPortPoolList) { l.Items[0].CreationTimestamp = metav1.Unix(1, 0) }, false},
		"renamed":   {func(l *v1alpha1.HostPortPoolList) { l.Items[0].Name = "c" }, false},
		"deleted":   {func(l *v1alpha1.HostPortPoolList) { l.Items = l.Items[1:] }, false},
	} {
		list := &v1alpha1.HostPortPoolList{Items: []v1alpha1.HostPortPool{*looptest.Pool("a", "2000"), *looptest.Pool("b", "2000")}}
		before := view.TableOf(args, list.Items)
		c.change(list)
		if lasts := view.TableOf(args, list.Items) == before; lasts != c.lasts {
			t.Errorf("%s: the table lasts: %t, want %t", name, lasts, c.lasts)
		}
	}
}

func TestPodsShareOnlyEqualLabels(t *testing.T) {
	labelsOf := func(value string) map[string]string {
		return view.ShrinkPod(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": value}}}).Labels
	}
	for i := range 5000 {
		value := strconv.Itoa(i)
		if a, b := labelsOf(value), labelsOf(value); a["app"] != value || reflect.ValueOf(a).Pointer() != reflect.ValueOf(b).Pointer() {
			t.Fatalf("two pods with app=%s have the labels %v at %[2]p and %v at %[3]p", value, a, b)
		}
	}
}

func TestAPackedObjectReadsAsItWasStored(t *testing.T) {
	pod := looptest.Bound(looptest.Pod("a/p", "udp"), "n", 20000)
	pod.Labels, pod.ResourceVersion = map[string]string{"app": "a"}, "7"
	slice := &discoveryv1.EndpointSlice{ObjectMeta: pod.ObjectMeta, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}}}
	store := func(object any) client.Object {
		stored, err := view.Shrink(object)
		if err != nil {
			t.Fatal(err)
		}
		return stored.(client.Object)
	}
	for stored, want := range map[client.Object]client.Object{store(pod): view.ShrinkPod(pod), store(slice.DeepCopy()): slice} {
		if store(stored) != stored || client.ObjectKeyFromObject(stored).String() != "a/p" || stored.GetLabels()["app"] != "a" || stored.GetResourceVersion() != "7" {
			t.Errorf("the cache cannot find %+v", stored)
		}
		for _, later := range []int{0, 1000} { // enough for it to be decoded again
			for range later {
				store(&v1.Node{})
			}
			if diff := cmp.Diff(want, view.Unpack(stored)) + cmp.Diff(want, stored.DeepCopyObject()); diff != "" {
				t.Errorf("after %d other objects (-want +got):\n%s", later, diff)
			}
		}
	}
}
