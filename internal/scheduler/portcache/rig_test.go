package portcache

import (
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedulermetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
	testingclock "k8s.io/utils/clock/testing"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// rig is a Cache over the scheduler's real cache and snapshot, so that a test
// decides exactly when each of the three learns of a change.
type rig struct {
	*testing.T
	*Cache
	scheduler schedulercache.Cache
	snapshot  *schedulercache.Snapshot
	clock     *testingclock.FakeClock
	args      *config.HostPortsArgs
	rules     allocator.Rules
	existing  map[string]*v1.Node
	version   int
}

var logger = klog.Background()

// newRig returns a rig with the node n1, whose default pool has these ports.
func newRig(t *testing.T, ports string) *rig {
	schedulermetrics.Register()
	r := &rig{
		T: t, scheduler: schedulercache.New(t.Context(), nil, false, false), snapshot: schedulercache.NewEmptySnapshot(),
		clock: testingclock.NewFakeClock(time.Unix(1e9, 0)), existing: map[string]*v1.Node{},
		args: &config.HostPortsArgs{Pools: []config.Pool{{Name: "default", PoolSpec: v1alpha1.PoolSpec{Ports: ports}}}},
	}
	r.args.SetDefaults()
	r.rules = allocator.Rules{Pools: pools.New(r.args, nil), AddressPreference: r.args.AddressPreference}
	r.Cache = New(Sources{Clock: r.clock, NodeInfo: r.snapshot.Get, Demand: r.demand, NodeExists: func(name string) bool { return r.existing[name] != nil }})
	r.KeepHistory(r.args.ReuseDelay.Duration)
	r.setNode("n1", nil)
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) nextVersion() string {
	r.version++
	return strconv.Itoa(r.version)
}

// setNode adds or updates a node.
func (r *rig) setNode(name string, annotations map[string]string) {
	node := testenv.Node(name)
	node.ResourceVersion, node.Annotations = r.nextVersion(), annotations
	if old := r.existing[name]; old != nil {
		r.scheduler.UpdateNode(logger, old, node)
	} else {
		r.scheduler.AddNode(logger, node)
	}
	r.existing[name] = node
}

func (r *rig) removeNode(name string) {
	r.must(r.scheduler.RemoveNode(logger, r.existing[name]))
	delete(r.existing, name)
}

func (r *rig) pod(requests ...string) *v1.Pod {
	version := r.nextVersion()
	pod := testenv.Pod("ns", "pod-"+version, requests...)
	pod.UID, pod.ResourceVersion = types.UID(fmt.Sprintf("%036s", version)), version
	return pod
}

func (r *rig) demand(pod *v1.Pod) *allocator.Demand {
	demand, _ := allocator.NewDemand(pod, r.rules)
	return demand
}

func (r *rig) refresh() { r.must(r.scheduler.UpdateSnapshot(logger, r.snapshot)) }

func (r *rig) info(node string) fwk.NodeInfo {
	info, err := r.snapshot.Get(node)
	r.must(err)
	return info
}

// attempt is one scheduling cycle.
type attempt struct {
	*rig
	pod   *v1.Pod
	state fwk.CycleState
}

// begin takes a snapshot and begins a cycle.
func (r *rig) begin(pod *v1.Pod) attempt {
	r.refresh()
	return r.beginOnSnapshot(pod)
}

func (r *rig) beginOnSnapshot(pod *v1.Pod) attempt {
	a := attempt{r, pod, framework.NewCycleState()}
	r.Begin(a.state, pod.Namespace, r.demand(pod), r.args)
	return a
}

func (a attempt) fit(info fwk.NodeInfo, simulated bool) *allocator.Refusal {
	refusal, err := a.Fit(a.state, info, simulated)
	a.must(err)
	return refusal
}

// fits reports whether a new pod with these requests fits on n1.
func (r *rig) fits(requests ...string) bool {
	return r.begin(r.pod(requests...)).fit(r.info("n1"), false) == nil
}

// on returns the attempt with the assumed copy of its pod.
func (a attempt) on(node string) attempt {
	a.pod = new(*a.pod)
	a.pod.Spec.NodeName = node
	return a
}

// reserve assumes the pod, as the scheduler does, and reserves its ports.
func (a attempt) reserve(node string) attempt {
	a = a.on(node)
	a.must(a.scheduler.AssumePod(logger, a.pod))
	a.must(a.Reserve(CycleOf(a.state), a.pod, node, nil, false))
	return a
}

// rollBack is what the scheduler does when a bind has failed.
func (a attempt) rollBack() {
	a.Unreserve(a.pod.UID)
	a.must(a.scheduler.ForgetPod(logger, a.pod))
}

func (a attempt) port() int { return CycleOf(a.state).Ports[0].Port }

// confirm tells the scheduler's cache that the reserved pod is bound, and returns it.
func (a attempt) confirm() *v1.Pod {
	pod, cycle := a.pod.DeepCopy(), CycleOf(a.state)
	pod.ResourceVersion = a.nextVersion()
	annotations, err := podports.BindingAnnotations(pod, cycle.Node, cycle.Addresses, cycle.Demand.Requests, cycle.Ports)
	a.must(err)
	maps.Copy(pod.Annotations, annotations)
	a.must(a.scheduler.AddPod(logger, pod))
	return pod
}
