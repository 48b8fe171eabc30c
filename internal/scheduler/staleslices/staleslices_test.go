package staleslices

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// podList is the pods of the node n1.
type podList []*v1.Pod

func (l podList) OnNode(string) []*v1.Pod { return l }

func (l podList) Get(name types.NamespacedName) *v1.Pod {
	if i := slices.IndexFunc(l, func(pod *v1.Pod) bool { return pod.Name == name.Name }); i >= 0 {
		return l[i]
	}
	return nil
}

func holder(name string, uid types.UID, protocol v1.Protocol) *v1.Pod {
	pod := testenv.WithHostPort(testenv.Pod("secret", name), "", 7000, protocol)
	pod.UID, pod.Spec.NodeName = uid, "n1"
	return pod
}

var (
	target = holder("a", "1", v1.ProtocolTCP)
	slice  = &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: "slice"},
		Endpoints:  []discoveryv1.Endpoint{{NodeName: new("n1"), TargetRef: &v1.ObjectReference{Name: target.Name, UID: target.UID}}},
		Ports:      []discoveryv1.EndpointPort{{Port: new(int32(7000)), Protocol: new(v1.ProtocolTCP)}},
	}
)

func hasDeleted(client *fake.Clientset) bool {
	return slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.Matches("delete", "endpointslices") })
}

func newGuard(t *testing.T, pods Pods, live ...runtime.Object) (*Guard, *fake.Clientset) {
	client := fake.NewClientset(append(live, slice)...)
	g := New(client, pods, clock.RealClock{})
	t.Cleanup(g.nodes.ShutDown)
	g.Put(slice)
	return g, client
}

func TestClear(t *testing.T) {
	for name, c := range map[string]struct {
		pods     podList
		node     string
		protocol v1.Protocol
		want     bool
	}{
		"the pod has gone":     {nil, "n1", v1.ProtocolTCP, true},
		"another has its name": {podList{holder("a", "2", v1.ProtocolTCP)}, "n1", v1.ProtocolTCP, true},
		"the pod is there":     {podList{target}, "n1", v1.ProtocolTCP, false},
		"another node":         {nil, "n2", v1.ProtocolTCP, false},
		"another protocol":     {nil, "n1", v1.ProtocolUDP, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, client := newGuard(t, c.pods)
			start := time.Now()
			err := g.Clear(t.Context(), c.node, podports.Static(holder("b", "3", c.protocol)))
			if waited := time.Since(start); err != nil || hasDeleted(client) != c.want || (waited == settleTime) != c.want {
				t.Errorf("%s: deleted is %t after %s, and the error %v", name, hasDeleted(client), waited, err)
			}
		})
	}
}

func TestClearWaitsOutAnothersDeletion(t *testing.T) {
	for ago, want := range map[time.Duration]time.Duration{time.Second: settleTime - time.Second, settleTime: 0} {
		synctest.Test(t, func(t *testing.T) {
			g, _ := newGuard(t, podList{})
			g.Remove(cache.MetaObjectToName(slice))
			time.Sleep(ago)
			start := time.Now()
			if testenv.Must(t, g.Clear(t.Context(), "n1", podports.Static(target))); time.Since(start) != want {
				t.Errorf("%s after the deletion, the bind waited %s, want %s", ago, time.Since(start), want)
			}
		})
	}
}

func TestASliceThatStaysStopsTheBindAndIsNotNamed(t *testing.T) {
	g, client := newGuard(t, podList{})
	client.PrependReactor("delete", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("secret") })
	if err := g.Clear(t.Context(), "n1", podports.Static(target)); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestSweep(t *testing.T) {
	for name, c := range map[string]struct {
		seen podList
		live []runtime.Object
		want bool
	}{
		"the pod is there":         {podList{target}, nil, false},
		"the pod has gone":         {nil, nil, true},
		"the watch is only late":   {nil, []runtime.Object{target}, false},
		"another pod has the port": {podList{target, holder("b", "2", v1.ProtocolTCP)}, nil, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, client := newGuard(t, c.seen, c.live...)
			go g.Run(t.Context())
			time.Sleep(2 * sweepAfter)
			if hasDeleted(client) != c.want {
				t.Errorf("%s: deleted is %t", name, hasDeleted(client))
			}
		})
	}
}
