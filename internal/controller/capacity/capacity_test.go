package capacity

import (
	"fmt"
	"maps"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const udp = "udp.hostports.dev/default"

// counted returns a waiting pod as admission leaves it with capacity on.
func counted(name, request string) *v1.Pod {
	pod := looptest.Pod("a/"+name, request)
	requests, _ := podports.Requests(pod)
	pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{}
	for name, count := range resources.Of(requests) {
		pod.Spec.Containers[0].Resources.Requests[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return pod
}

func TestCounts(t *testing.T) {
	type pods = []*v1.Pod
	six := looptest.Bound(counted("six", "udp,count=6"), "n1", 7000)
	for name, c := range map[string]struct {
		ports       string
		annotations map[string]string
		pods        pods
		want        int64 // 0 for absent
	}{
		"empty":                   {"7000-7009", nil, nil, 10},
		"in use":                  {"7000-7009", nil, pods{six}, 10},
		"shrunk":                  {"7000-7001", nil, pods{six}, 6},
		"moved":                   {"8000-8009", nil, pods{six}, 16},
		"half moved":              {"7003-7012", nil, pods{six}, 13},
		"another protocol":        {"8000-8009", nil, pods{looptest.Bound(counted("a", "tcp"), "n1", 7000)}, 10},
		"a pod was never counted": {"8000-8009", nil, pods{looptest.Bound(looptest.Pod("a/a", "udp"), "n1", 7000)}, 10},
		"a pod has no record":     {"7000-7009", nil, pods{counted("a", "udp")}, 11},
		"pods clash":              {"7000-7009", nil, pods{six, six}, 12},
		"a held port is reserved": {"7000-7009", map[string]string{nodeconfig.ReservedKey: "7000,7009"}, pods{six}, 9},
		"narrowed":                {"7000-7009", map[string]string{nodeconfig.PoolPrefix + "default": "7000-7003"}, nil, 4},
		"closed":                  {"7000-7009", map[string]string{nodeconfig.PoolPrefix + "default": ""}, pods{six}, 0},
		"a bad annotation":        {"7000-7009", map[string]string{nodeconfig.ReservedKey: "x"}, pods{six}, 0},
		"listeners":               {"7000-7009", map[string]string{nodeconfig.ListeningKey: "7000-7005"}, nil, 10},
		"well-known ports":        {"20000-29999", nil, nil, 9998},
	} {
		args, node := &config.HostPortsArgs{PoolSource: config.PoolSourceAPI}, looptest.Node("n1")
		args.SetDefaults()
		node.Annotations = c.annotations
		table := pools.New(args, []*v1alpha1.HostPortPool{looptest.Pool("default", c.ports)})
		if got, present := countsOf(offeredBy(node, table), c.pods)[udp]; got != c.want || present != (c.want > 0) {
			t.Errorf("%s: got %d (present: %t), want %d", name, got, present, c.want)
		}
	}
}

// rig is an advertiser with one node and the pool default of ten ports.
type rig struct {
	*looptest.Rig
	*advertiser
	queue *looptest.Queue[string]
}

func newRig(t *testing.T, enabled bool, morePools int) rig {
	node := looptest.Node("n1")
	node.Status.Capacity = v1.ResourceList{v1.ResourceCPU: resource.MustParse("2"), "tcp.hostports.dev/gone": resource.MustParse("1")}
	objects := []client.Object{node, looptest.Pool("default", "7000-7009")}
	for i := range morePools {
		objects = append(objects, looptest.Pool(fmt.Sprint("p", i), fmt.Sprint(8000+i)))
	}
	r := rig{Rig: looptest.New(t, objects...), queue: looptest.NewQueue[string]()}
	r.advertiser = newAdvertiser(r.Rig.Env, enabled)
	r.nodeChanged(t.Context(), nil, node, r.queue)
	return r
}

// look reconciles the node, which must have been queued, and returns what it then advertises.
func (r rig) look() resources.Counts {
	r.Helper()
	if _, queued := r.queue.Delays["n1"]; !queued {
		r.Fatal("the node is not queued")
	}
	clear(r.queue.Delays)
	result, err := r.reconcile(r.Context(), "n1")
	r.Must(err)
	if result.RequeueAfter > 0 {
		r.queue.AddAfter("n1", result.RequeueAfter)
	}
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}
	r.Read(node)
	capacity := resources.In(node.Status.Capacity)
	if !maps.Equal(capacity, resources.In(node.Status.Allocatable)) || node.Status.Capacity.Cpu().Value() != 2 {
		r.Errorf("the node has %v and %v", node.Status.Capacity, node.Status.Allocatable)
	}
	return capacity
}

// expect checks that the node is due after just this delay, and what it then advertises.
func (r rig) expect(delay time.Duration, want resources.Counts) {
	r.Helper()
	if r.queue.Delays["n1"] != delay {
		r.Errorf("the node is due after %v, want %v", r.queue.Delays["n1"], delay)
	}
	r.Clock.Step(delay)
	if got := r.look(); !maps.Equal(got, want) {
		r.Errorf("the node has %v, want %v", got, want)
	}
}

func TestNodeFollowsPoolsAndPods(t *testing.T) {
	r := newRig(t, true, 0)
	sizes := func(others, inUDP int64) resources.Counts {
		return resources.Counts{"tcp.hostports.dev/default": others, "sctp.hostports.dev/default": others, udp: inUDP}
	}
	pod := looptest.Bound(counted("a", "udp,count=10"), "n1", 7000)
	r.Must(r.Client.Create(t.Context(), pod))
	r.expect(0, sizes(10, 10))

	pool := looptest.Pool("default", "")
	r.Read(pool)
	moved := pool.DeepCopy()
	moved.Spec.Ports, moved.Generation = "7100-7104", pool.Generation+1
	r.Must(r.Client.Update(t.Context(), moved))
	r.poolChanged(t.Context(), pool, moved, r.queue)
	r.expect(0, sizes(5, 15))

	r.Must(r.Client.Delete(t.Context(), pod))
	r.podChanged(t.Context(), pod, nil, r.queue)
	r.expect(podPeriod, sizes(5, 5))

	writes := r.Writes
	r.queue.Add("n1")
	r.expect(0, sizes(5, 5))
	r.poolChanged(t.Context(), moved, moved, r.queue)
	if r.Writes != writes || len(r.queue.Delays) > 0 {
		t.Errorf("with nothing to do there were %d writes, and the queue has %v", r.Writes-writes, r.queue.Delays)
	}
}

func TestManyPoolsAreAdvertisedOnDemand(t *testing.T) {
	if got := newRig(t, true, resources.ManyPools-1).look(); len(got) != 3*resources.ManyPools {
		t.Errorf("at the limit, the node has %d resources", len(got))
	}
	r := newRig(t, true, 500)
	r.expect(0, nil)
	r.podChanged(t.Context(), nil, counted("typo", "udp,pool=unknown"), r.queue)
	if len(r.queue.Delays) > 0 {
		t.Error("a pool that does not exist had the nodes queued")
	}
	waiting := counted("a", "udp")
	r.podChanged(t.Context(), nil, waiting, r.queue)
	r.expect(0, resources.Counts{udp: 10})

	elsewhere := looptest.Bound(waiting, "n2", 7000)
	r.podChanged(t.Context(), waiting, elsewhere, r.queue)
	r.expect(linger, resources.Counts{udp: 10})

	r.podChanged(t.Context(), elsewhere, nil, r.queue)
	r.podChanged(t.Context(), nil, waiting, r.queue) // a successor costs no look at any node
	r.Clock.Step(time.Minute)
	r.podChanged(t.Context(), waiting, nil, r.queue)
	r.Clock.Step(-time.Minute)
	r.expect(linger, resources.Counts{udp: 10})
	r.expect(time.Minute, nil)
}

func TestCapacityOffServesOnlyPodsThatWait(t *testing.T) {
	r := newRig(t, false, 0)
	r.expect(0, nil)
	handWritten := counted("b", "tcp")
	handWritten.Annotations = nil
	r.podChanged(t.Context(), nil, handWritten, r.queue)

	r.Clock.Step(time.Hour) // a replica that still counts may outlast the leader's start by any time
	waiting := counted("a", "udp")
	r.podChanged(t.Context(), nil, waiting, r.queue)
	r.expect(0, resources.Counts{udp: 10})
	r.podChanged(t.Context(), waiting, looptest.Bound(waiting, "n2", 7000), r.queue)
	r.expect(lingerWhenOff, nil)
}

func TestAdvertisingNodesAreCounted(t *testing.T) {
	r := newRig(t, true, 0)
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}
	r.Read(node)
	before := r.Metric("hostports_controller_advertising_nodes")
	r.nodeChanged(t.Context(), node, looptest.Node("n1"), r.queue)
	if after := r.Metric("hostports_controller_advertising_nodes"); before != 1 || after != 0 {
		t.Errorf("the metric went from %v to %v", before, after)
	}
}
