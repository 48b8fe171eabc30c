package hostports

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/podports"
)

// nodeTable holds the state of every node, and owns the life of reservations.
type nodeTable struct {
	clock clock.PassiveClock
	// remember is the longest reuse delay of any profile.
	remember time.Duration

	byName sync.Map // node name -> *nodeState; Filter reads it without a lock
	views  viewIndex

	// mu is held to add or drop a reservation, or to drop a node. It comes before a node's.
	mu         sync.Mutex
	reservedOn map[types.UID]*nodeState
}

// reservation is the ports of a pod that the scheduler has assumed onto a node.
//
// The assumed copy of the pod has no record, so the reservation must last as long
// as any snapshot can hold that copy: dropping it when the bind returns, or when an
// informer shows the bound pod, would give its ports out again. It ends only when
// the bind has failed, the pod is deleted, or a snapshot shows the copy gone.
type reservation struct {
	// uid and version identify the assumed copy. The bound pod has a later version.
	uid      types.UID
	version  string
	holdings []podports.Holding
	// generation is that of the snapshot from which the ports were chosen.
	generation int64
	simulated  bool
}

func newNodeTable(clock clock.PassiveClock) *nodeTable {
	return &nodeTable{clock: clock, reservedOn: map[types.UID]*nodeState{}}
}

func (t *nodeTable) get(name string) *nodeState {
	n, ok := t.byName.Load(name)
	if !ok {
		n, _ = t.byName.LoadOrStore(name, &nodeState{table: t, history: allocator.History{Seed: rand.Uint32()}})
	}
	return n.(*nodeState)
}

// reserve calls choose with all that is held or reserved on the node, and keeps
// what it returns for the pod.
func (t *nodeTable) reserve(pod *v1.Pod, info fwk.NodeInfo, simulated bool, choose func(*allocator.Node, *allocator.History) ([]podports.Holding, error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(pod.UID)
	n := t.get(info.Node().Name)
	n.mu.Lock()
	defer n.mu.Unlock()

	holdings, _ := n.appendHoldings(make([]podports.Holding, 0, len(info.GetPods())), info, !simulated, pod.UID)
	if !simulated {
		holdings = append(holdings, t.reconcile(n, info)...)
	}
	chosen, err := choose(new(allocator.NewNode(n.configOf(info.Node()), holdings)), &n.history)
	if err != nil {
		return err
	}
	n.reservations = append(n.reservations, &reservation{pod.UID, pod.ResourceVersion, chosen, info.GetGeneration(), simulated})
	t.reservedOn[pod.UID] = n
	return nil
}

// reconcile drops the reservations that the snapshot has outlived, and returns the
// ports of those that it is too old to show: a gang is committed from one snapshot.
func (t *nodeTable) reconcile(n *nodeState, info fwk.NodeInfo) (unseen []podports.Holding) {
	n.reservations = slices.DeleteFunc(n.reservations, func(r *reservation) bool {
		if r.generation == info.GetGeneration() && !r.simulated {
			unseen = append(unseen, r.holdings...)
			return false
		}
		i := slices.IndexFunc(info.GetPods(), func(p fwk.PodInfo) bool { return p.GetPod().UID == r.uid })
		if i >= 0 && r.isFor(info.GetPods()[i].GetPod()) {
			return false
		}
		if i < 0 && !r.simulated {
			n.release(r.holdings) // it came and went between two snapshots
		}
		delete(t.reservedOn, r.uid)
		return true
	})
	return unseen
}

func (r *reservation) isFor(pod *v1.Pod) bool {
	return r.uid == pod.UID && r.version == pod.ResourceVersion
}

func (n *nodeState) reservationFor(pod *v1.Pod) *reservation {
	for _, r := range n.reservations {
		if r.isFor(pod) {
			return r
		}
	}
	return nil
}

// unreserve drops the pod's reservation, if it has one.
func (t *nodeTable) unreserve(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(uid)
}

func (t *nodeTable) drop(uid types.UID) {
	if n, ok := t.reservedOn[uid]; ok {
		delete(t.reservedOn, uid)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.reservations = slices.DeleteFunc(n.reservations, func(r *reservation) bool { return r.uid == uid })
		n.setView(nil)
	}
}

// prune drops the nodes that no longer exist, unless a bind to them is in flight.
func (t *nodeTable) prune(exists func(name string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, n := range t.byName.Range {
		if n := n.(*nodeState); len(n.reservations) == 0 && !exists(name.(string)) {
			t.byName.Delete(name)
			n.mu.Lock()
			n.setView(nil)
			n.pruned = true
			n.mu.Unlock()
		}
	}
}
