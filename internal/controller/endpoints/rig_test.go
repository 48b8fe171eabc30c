package endpoints

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

const (
	selects  = "selector: {app: a}, "
	gamePort = "ports: [{name: g, port: 1, protocol: UDP, targetPort: game}]"
)

// rig is a publisher and a reviewer over a fake cluster with the node n1.
type rig struct {
	*testing.T
	*publisher
	reviewer  *reviewer
	clock     *clocktesting.FakeClock
	events    *record.FakeRecorder
	liveLists []string
}

func newRig(t *testing.T, objects ...client.Object) *rig {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: "203.0.113.1"}}}}
	builder := fake.NewClientBuilder().WithScheme(view.Scheme()).WithObjects(append(objects, node)...)
	for name, index := range sliceIndexes {
		builder.WithIndex(&discoveryv1.EndpointSlice{}, name, index)
	}
	for name, index := range view.PodIndexes {
		builder.WithIndex(&v1.Pod{}, name, index)
	}
	cache := builder.Build()
	r := &rig{T: t, clock: clocktesting.NewFakeClock(time.Now()), events: record.NewFakeRecorder(100)}
	live := interceptor.NewClient(cache, interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
		r.liveLists = append(r.liveLists, fmt.Sprintf("%T", list))
		return c.List(ctx, list, options...)
	}})
	env, c := loop.Env{Client: cache, Live: live, Clock: r.clock, Events: r.events}, cluster{cache, looptest.HoldersIn(t, cache), nodeconfig.AddressTypes()}
	r.publisher, r.reviewer = &publisher{Env: env, cluster: c}, newReviewer(env, c)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testService returns the Service s, from a spec in YAML's flow style. With a selector as text, it is an external one.
func testService(t *testing.T, spec string, selector ...string) *v1.Service {
	s := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: "s", UID: "s-uid"}, Spec: v1.ServiceSpec{IPFamilies: []v1.IPFamily{v1.IPv4Protocol}}}
	must(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &s.Spec))
	for _, text := range selector {
		s.Annotations = map[string]string{services.SelectorKey: text}
	}
	return s
}

func withLabels(s *v1.Service, count int) *v1.Service {
	s.Labels = map[string]string{proxyNameLabel: "other"}
	for i := range count - 1 {
		s.Labels[fmt.Sprint("l", i)] = ""
	}
	return s
}

// testPod returns the ready pod p on n1, whose request game has been given the port 20000.
func testPod(t *testing.T, request string, hostNetwork bool, ports ...v1.ContainerPort) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: "p", UID: "p-uid", Labels: map[string]string{"app": "a"}, Annotations: map[string]string{podports.RequestPrefix + "game": request}},
		Spec:       v1.PodSpec{NodeName: "n1", HostNetwork: hostNetwork, Containers: []v1.Container{{Ports: ports}}},
		Status:     v1.PodStatus{PodIPs: []v1.PodIP{{IP: "10.0.0.1"}}, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}},
	}
	requests, err := podports.Requests(pod)
	must(t, err)
	annotations, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests, []podports.Assigned{requests[0].Assign(20000)})
	must(t, err)
	maps.Copy(pod.Annotations, annotations)
	return view.ShrinkPod(pod)
}

// staticPod returns a pod in another namespace that has a static port.
func staticPod(node string, port int32, protocol v1.Protocol) *v1.Pod {
	name := fmt.Sprint("static-", node, "-", port)
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "blue", Name: name, UID: types.UID(name)},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Ports: []v1.ContainerPort{{ContainerPort: 1, HostPort: port, Protocol: protocol}}}}},
	}
}

var theMember = member{"red", "s", "p"}

// publish reconciles the pod p in the Service s, and returns all slices.
func (r *rig) publish() []discoveryv1.EndpointSlice {
	r.Helper()
	_, err := r.Reconcile(r.Context(), theMember)
	must(r.T, err)
	var list discoveryv1.EndpointSliceList
	must(r.T, r.Client.List(r.Context(), &list))
	return list.Items
}

// describe returns a line "ADDRESS:PORT" for each published port, with a note if it is not ready.
func describe(all []discoveryv1.EndpointSlice) (lines []string) {
	for _, slice := range all {
		for _, port := range slice.Ports {
			lines = append(lines, fmt.Sprintf("%s:%d%s", slice.Endpoints[0].Addresses[0], *port.Port, map[bool]string{false: " unready"}[*slice.Endpoints[0].Conditions.Ready]))
		}
	}
	slices.Sort(lines)
	return lines
}

// replace swaps an object for a changed one, in its status too.
func (r *rig) replace(object client.Object) {
	r.Helper()
	must(r.T, r.Client.Delete(r.Context(), object))
	object.SetResourceVersion("")
	must(r.T, r.Client.Create(r.Context(), object))
}
