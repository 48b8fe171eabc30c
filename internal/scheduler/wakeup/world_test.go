package wakeup

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	_ "hostports.dev/scheduler/test/seeded"
	"hostports.dev/scheduler/test/testenv"
)

// world is all that decides whether a pod fits on one node.
type world struct {
	node      *v1.Node // nil before it is added
	namespace *v1.Namespace
	pools     map[string]v1alpha1.PoolSpec
	pods      []*v1.Pod // bound or nominated to the node
}

func (w world) table() *pools.Table {
	var objects []*v1alpha1.HostPortPool
	for name, spec := range w.pools {
		objects = append(objects, &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	return pools.New(&config.HostPortsArgs{PoolSource: config.PoolSourceAPI, NodePortRange: new("")}, objects)
}

func (w world) rules() *Rules {
	table := w.table()
	return &Rules{
		Pools: func(*v1.Pod) *pools.Table { return table },
		Nominees: func(string) []*v1.Pod {
			return slices.DeleteFunc(slices.Clone(w.pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
		},
	}
}

// fits is what PreFilter and Filter would say.
func (w world) fits(pod *v1.Pod) bool {
	rules := allocator.Rules{Pools: w.table(), NamespaceLabels: w.namespace.Labels, AddressPreference: []v1.NodeAddressType{v1.NodeExternalIP}}
	demandOf := func(pod *v1.Pod) *allocator.Demand {
		demand, _ := allocator.NewDemand(pod, rules)
		return demand
	}
	var held []podports.Holding
	var nominees []*allocator.Demand
	for _, other := range w.pods {
		if other.Spec.NodeName != "" {
			ports, _ := podports.Holdings(other)
			held = append(held, ports...)
		} else if demand := allocator.NomineeDemand(pod, other, demandOf); demand != nil {
			nominees = append(nominees, demand)
		}
	}
	demand := demandOf(pod)
	return w.node != nil && demand != nil && new(allocator.NewNode(nodeconfig.New(w.node), held)).Fit(demand, nominees) == nil
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// set gives a key one of the values, where "" is none.
func set(t *rapid.T, m map[string]string, key string, values ...string) {
	if m[key] = pick(t, key, values...); m[key] == "" {
		delete(m, key)
	}
}

func drawPod(t *rapid.T, name string) *v1.Pod {
	pod := testenv.Pod("ns", name)
	pod.UID, pod.Spec.HostNetwork = types.UID(name), pick(t, "hostNetwork", true, false)
	for i := range pick(t, "requests", 1, 1, 0, 2) {
		pod.Annotations[fmt.Sprint(podports.RequestPrefix, "p", i)] = pick(t, "protocols", "udp", "tcp", "tcp+udp") +
			pick(t, "options", ",pool=a", ",pool=a,count=2", ",pool=b", ",pool=a,port=1")
	}
	if !podports.HasRequests(pod) {
		testenv.WithHostPort(pod, "", pick[int32](t, "static", 1, 2, 3, 5), pick(t, "protocol", v1.ProtocolUDP, v1.ProtocolTCP))
	}
	return pod
}

// drawNeighbour returns a nominee, or a bound pod whose ports need not be in any pool.
func drawNeighbour(t *rapid.T, name string) *v1.Pod {
	pod := drawPod(t, name)
	if pick(t, "nominated", false, true) {
		pod.Status = v1.PodStatus{NominatedNodeName: "n1", Conditions: []v1.PodCondition{{Type: v1.PodScheduled}}}
		return pod
	}
	var ports []podports.Assigned
	for _, request := range requests(pod) {
		ports = append(ports, request.Assign(rapid.IntRange(1, 5).Draw(t, "port")))
	}
	annotations, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests(pod), ports)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(pod.Annotations, annotations)
	pod.Spec.NodeName = "n1"
	return pod
}

func (w *world) editNode(t *rapid.T) {
	w.node = w.node.DeepCopy()
	switch key := pick(t, "part", nodeconfig.ReservedKey, nodeconfig.ListeningKey, nodeconfig.PoolPrefix+"a", "role", nodeconfig.ForwardingLabel, nodeconfig.AddressKey); key {
	case "role", nodeconfig.ForwardingLabel:
		set(t, w.node.Labels, key, "", "true")
	case nodeconfig.AddressKey:
		set(t, w.node.Annotations, key, "", "!", "203.0.113.1")
	default:
		set(t, w.node.Annotations, key, "", "1-2", "3", "x")
	}
}

func (w *world) editAddresses(t *rapid.T) {
	w.node = w.node.DeepCopy()
	w.node.Status.Addresses[0].Type = pick(t, "address", v1.NodeExternalIP, v1.NodeInternalIP)
}

func (w *world) editNamespace(t *rapid.T) {
	w.namespace = w.namespace.DeepCopy()
	set(t, w.namespace.Labels, pick(t, "label", "role", podports.AllowForwardingLabel), "", "true")
}

func (w *world) editPools(t *rapid.T) {
	w.pools = maps.Clone(w.pools)
	name, role := pick(t, "pool", "a", "b"), &metav1.LabelSelector{MatchLabels: map[string]string{"role": "true"}}
	w.pools[name] = v1alpha1.PoolSpec{
		Ports:        pick(t, "ports", "1-2", "1", "3", "2-4", "not a pool"),
		NodeSelector: pick(t, "nodes", nil, role), NamespaceSelector: pick(t, "namespaces", nil, role),
	}
}

// newWorld has nothing in any pod's way.
func newWorld() world {
	w := world{
		node:      testenv.Node("n1"),
		namespace: &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns", Labels: map[string]string{"role": "true", podports.AllowForwardingLabel: "true"}}},
		pools:     map[string]v1alpha1.PoolSpec{"a": {Ports: "1-2"}, "b": {Ports: "3"}},
	}
	w.node.Labels["role"], w.node.Labels[nodeconfig.ForwardingLabel], w.node.Status.Addresses[0].Type = "true", "true", v1.NodeExternalIP
	return w
}

// A world is spoiled in a few steps. Undoing or redoing one of them is a change that may help.
func TestAPodThatCanFitIsWoken(t *testing.T) {
	helped := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		for i := range pick(t, "neighbours", 0, 1, 2, 3) {
			w.pods = append(w.pods, drawNeighbour(t, fmt.Sprint("pod-", i)))
		}
		waiting := []*v1.Pod{drawPod(t, "a"), drawPod(t, "b"), drawPod(t, "c"), drawPod(t, "d")}
		for range 4 {
			next := w
			change := pick(t, "change", "node", "pools", "pod", "node", "namespace", "addresses", "node added")
			switch change {
			case "node":
				next.editNode(t)
			case "addresses":
				next.editAddresses(t)
			case "namespace":
				next.editNamespace(t)
			case "pools":
				next.editPools(t)
			case "pod":
				next.pods = append(slices.Clone(w.pods), drawNeighbour(t, fmt.Sprint("pod-", len(w.pods))))
			case "node added":
				next.node = nil
			}
			for _, step := range [][2]world{{w, next}, {next, w}} {
				before, after := step[0], step[1]
				for _, pod := range waiting {
					if before.fits(pod) || !after.fits(pod) {
						continue
					}
					if helped[change]++; !woken(pod, change, before, after) {
						t.Fatalf("%v with the static ports %v fits after a change of kind %q, and is not woken", pod.Annotations, podports.Static(pod), change)
					}
				}
			}
			if next.node != nil {
				w = next
			}
		}
	})
	if len(helped) != 6 {
		t.Errorf("not every kind of change has helped a pod: %v", helped)
	}
}

func woken(pod *v1.Pod, change string, before, after world) (worth bool) {
	r := after.rules()
	switch change {
	case "node":
		worth, _ = r.NodeUpdated(pod, before.node, after.node)
	case "node added":
		worth, _ = r.NodeAdded(pod, after.node)
	case "pod":
		worth, _ = r.PodLeft(pod, before.pods[len(before.pods)-1])
	case "addresses":
		worth = r.AddressesChanged(before.node, after.node)(pod)
	case "pools":
		worth = anyoneWoken(pod, after, r.PoolsChanged(before.table(), after.table()))
	case "namespace":
		worth = anyoneWoken(pod, after, r.NamespaceChanged(before.namespace, after.namespace))
	}
	return worth
}

// anyoneWoken also counts a woken nominee. It is then bound or gives up its place, and both are changes of their own.
func anyoneWoken(pod *v1.Pod, w world, concerns Concerns) bool {
	return concerns(pod) || slices.ContainsFunc(w.rules().Nominees("n1"), concerns)
}
