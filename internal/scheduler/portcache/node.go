package portcache

import (
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// node is the state of one node. It points to no Pod or Node, so it never keeps an outdated one in memory.
type node struct {
	cache *Cache
	view  atomic.Pointer[view] // written under mu

	mu            sync.Mutex
	config        *nodeconfig.Config
	configVersion string
	pods          []podEntry
	reservations  []reservation // written under Cache.mu as well
	lingering     []lingering
	history       allocator.History
	pruned        bool // a view that was cached now would never be removed
}

// view is the ports of one generation of a NodeInfo. It is never changed.
type view struct {
	generation int64
	allocator.Node
	// away has the claims whose pods are not on the node, and lingering the ports of pods that were deleted by force.
	away      []*claims.Claim
	lingering []podports.Holding
	// podsAlone is the node without its claims and lingering ports, if either of those lists has any.
	podsAlone *allocator.Node
	// afterLinger is the node without its lingering ports, if it has any.
	afterLinger *allocator.Node
	// forStatic is the node for a pod without requests, if fewer lingering ports count against that.
	forStatic *allocator.Node
}

// fit says so in the refusal, if what is in the way is not a pod on the node.
func (v *view) fit(cycle *Cycle, nominees []*allocator.Demand) *allocator.Refusal {
	refusal := cycle.Search.Fit(&v.Node, cycle.Demand, nominees)
	if refusal != nil && v.forStatic != nil && len(cycle.Demand.Requests) == 0 {
		refusal = v.forStatic.Fit(cycle.Demand, nominees)
	}
	if refusal == nil || refusal == allocator.Undecided || v.podsAlone == nil || cycle.Search.Fit(v.podsAlone, cycle.Demand, nominees) != nil {
		return refusal
	}
	onlyLingers := v.afterLinger != nil && cycle.Search.Fit(v.afterLinger, cycle.Demand, nominees) == nil
	if words := claims.Blame(refusal, cycle.Demand, cycle.namespace, v.away); words != "" && !onlyLingers {
		return refusal.Because(words)
	}
	if len(v.lingering) > 0 {
		refusal = refusal.Because("a pod that was deleted by force keeps its ports for its grace period")
		refusal.Lingering = onlyLingers
	}
	return refusal
}

// podEntry saves parsing a pod again each time that its node changes.
type podEntry struct {
	uid      types.UID
	version  string
	holdings []podports.Holding
	// final is set once a valid record has been read. The pod's processes have those
	// ports whatever is done to its annotations afterwards.
	final    bool
	released bool // the holdings are in the node's history
}

// buildView reads a NodeInfo, and caches the result if it is the snapshot's current one.
func (n *node) buildView(info fwk.NodeInfo, current bool) *view {
	n.mu.Lock()
	defer n.mu.Unlock()
	if current {
		n.syncEntries(info.GetPods())
	}
	v := n.newView(info, types.NamespacedName{})
	if current {
		n.setView(v)
	}
	return v
}

// claimantsView is the view in which one claim keeps nothing. It is never cached.
func (n *node) claimantsView(info fwk.NodeInfo, claimant types.NamespacedName) *view {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.newView(info, claimant)
}

// podLeft starts the reuse delay now, since no cycle may look at the node for a long time.
func (n *node) podLeft(pod *v1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.pods, func(e podEntry) bool { return e.uid == pod.UID }); i >= 0 && n.pods[i].final {
		n.pods[i].released = true
		n.release(n.pods[i].holdings)
	} else {
		held, _ := podports.Holdings(pod)
		n.release(held)
	}
}

// The methods below need n.mu to be held.

// newView counts all claims but the claimant's as taken, also those whose pods are there. So no port
// looks free between a pod's departure and the news of it, or when preemption tries out an eviction.
func (n *node) newView(info fwk.NodeInfo, claimant types.NamespacedName) *view {
	kept := n.cache.sources.Claims(info.Node().Name)
	v := &view{generation: info.GetGeneration(), lingering: n.lingeringPorts(true)}
	v.Node = n.read(info, "", append(claims.Holdings(kept, claimant), v.lingering...))
	if fewer := n.lingeringPorts(false); len(fewer) < len(v.lingering) {
		v.forStatic = new(n.read(info, "", append(claims.Holdings(kept, claimant), fewer...)))
	}
	for _, c := range kept {
		if c.NamespacedName != claimant && !slices.ContainsFunc(info.GetPods(), func(p fwk.PodInfo) bool {
			pod := p.GetPod()
			return pod.Name == c.Name && pod.Namespace == c.Namespace
		}) {
			v.away = append(v.away, c)
		}
	}
	if len(v.lingering) > 0 {
		v.afterLinger = new(n.read(info, "", claims.Holdings(kept, claimant)))
	}
	if len(v.away)+len(v.lingering) > 0 {
		v.podsAlone = new(n.read(info, "", nil))
	}
	return v
}

// setView caches a view, or with nil forgets the last one.
func (n *node) setView(v *view) {
	if old := n.view.Load(); old != v && !n.pruned {
		n.view.Store(v)
		n.cache.views.replace(old, v)
	}
}

// syncEntries leaves one entry for each pod. The pods that have gone start their
// reuse delay here, if the snapshot has seen them go before PodLeft has.
func (n *node) syncEntries(pods []fwk.PodInfo) {
	n.pods = slices.Grow(n.pods, max(0, len(pods)-len(n.pods)))
	for i, info := range pods {
		if uid := info.GetPod().UID; !n.moveEntry(uid, i) {
			n.pods = slices.Insert(n.pods, i, podEntry{uid: uid})
		}
	}
	for _, gone := range n.pods[len(pods):] {
		if !gone.released {
			n.release(gone.holdings)
		}
	}
	n.pods = slices.Delete(n.pods, len(pods), len(n.pods))
}

// moveEntry looks for a pod's entry from index i on, and moves it to i. That keeps the
// entries in the order of the last NodeInfo, so nearly every search ends at its first step.
func (n *node) moveEntry(uid types.UID, i int) (found bool) {
	for j := i; j < len(n.pods); j++ {
		if n.pods[j].uid == uid {
			if j != i {
				n.pods[i], n.pods[j] = n.pods[j], n.pods[i]
			}
			return true
		}
	}
	return false
}

// read returns the node as it is with the bound and assumed pods in info, other than
// the pod except, and with the extra holdings.
func (n *node) read(info fwk.NodeInfo, except types.UID, extra []podports.Holding) allocator.Node {
	held := append(make([]podports.Holding, 0, 128), extra...) // on the stack
	next := 0
	for _, podInfo := range info.GetPods() {
		if pod := podInfo.GetPod(); pod.Spec.NodeName != "" && pod.UID != except {
			entry := &podEntry{}
			if n.moveEntry(pod.UID, next) {
				entry = &n.pods[next]
				next++
			}
			held = append(held, n.heldBy(pod, entry)...)
		}
	}
	if version := info.Node().ResourceVersion; n.config == nil || n.configVersion != version {
		n.config, n.configVersion = nodeconfig.New(info.Node()), version
	}
	return allocator.NewNode(n.config, held)
}

// heldBy returns the reservation of an assumed pod, or what a bound one holds.
func (n *node) heldBy(pod *v1.Pod, entry *podEntry) []podports.Holding {
	for i := range n.reservations {
		if r := &n.reservations[i]; r.isFor(pod) {
			*entry = podEntry{uid: pod.UID}
			return r.holdings
		}
	}
	if !entry.final && entry.version != pod.ResourceVersion {
		held, err := podports.Holdings(pod)
		*entry = podEntry{uid: pod.UID, version: pod.ResourceVersion, holdings: held, final: err == nil}
	}
	return entry.holdings
}

// release starts the reuse delay of ports that have been freed.
func (n *node) release(freed []podports.Holding) {
	n.history.Release(freed, n.cache.sources.Clock.Now(), n.cache.keepHistory)
}
