// Package portcache owns all that the scheduler knows about each node's host ports.
//
// What bound pods hold is derived from the scheduler's own NodeInfo and cached by its
// generation, because a ledger fed by an informer would race the scheduler's handlers.
// Four things cannot be derived again: reservations, the first valid record of each pod,
// the ports of pods that were deleted by force, and the history that ranks free ports.
//
// # Who writes what
//
//	Begin          the scheduling goroutine   latest, the view index's buckets
//	Survey         the scheduling goroutine   nodes' views and pod entries
//	Fit            many goroutines at once    a node's view and pod entries
//	Reserve        the scheduling goroutine   reservations, a node's pod entries and history
//	Unreserve      that or a binding one      reservations, a node's view
//	PodLeft        the pod handler            the same, a node's pod entries and history
//	ClaimsChanged  the claims' handler        a node's view
//	Linger         the pod informer           a node's lingering ports and view
//	Prune          the node handler           the set of nodes
//
// Locks are taken in the order Cache.mu, node.mu, viewIndex.mu. What Begin writes is
// read without a lock, so Begin must not run beside a Fit or another Begin.
package portcache

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/packing"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Sources is how the cache reads the scheduler that it serves.
type Sources struct {
	Clock clock.PassiveClock
	// NodeInfo returns a node from the snapshot of the current scheduling cycle.
	NodeInfo func(name string) (fwk.NodeInfo, error)
	// NodeExists asks the node informer, so it may be called outside a cycle.
	NodeExists func(name string) bool
	// Demand returns a nominee's demand under its own profile, or nil if it has none there.
	Demand func(*v1.Pod) *allocator.Demand
	// Claims returns a node's claims. It may be nil. Call ClaimsChanged whenever its answer has changed.
	Claims func(node string) []*claims.Claim
	// Avoided returns ports that are given, on any node, only if nothing else fits. It may be nil.
	Avoided func() []podports.Holding
	// GroupNumbers returns the numbers of groups, which other pods avoid in the same way. It may be nil.
	GroupNumbers func() []podports.Holding
}

// Cache serves all the profiles of one scheduler.
type Cache struct {
	sources     Sources
	keepHistory time.Duration

	// latest saves Fit reading the cycle state, which would take longer than all else that it does.
	latest      *Cycle
	latestState fwk.CycleState
	views       viewIndex
	nodes       sync.Map // name -> *node

	// mu is held to add or drop a reservation, and to drop a node.
	mu         sync.Mutex
	reservedOn map[types.UID]*node
}

// New returns an empty cache.
func New(sources Sources) *Cache {
	if sources.Claims == nil {
		sources.Claims = func(string) []*claims.Claim { return nil }
	}
	if sources.Avoided == nil {
		sources.Avoided = func() []podports.Holding { return nil }
	}
	if sources.GroupNumbers == nil {
		sources.GroupNumbers = func() []podports.Holding { return nil }
	}
	return &Cache{sources: sources, reservedOn: map[types.UID]*node{}}
}

// KeepHistory makes nodes remember a freed port for at least this long. Call it with
// each profile's reuse delay, before scheduling starts.
func (c *Cache) KeepHistory(delay time.Duration) { c.keepHistory = max(c.keepHistory, delay) }

const stateKey fwk.StateKey = config.PluginName

// Cycle is one attempt to schedule a pod with ports.
type Cycle struct {
	Demand    *allocator.Demand
	namespace string
	args      *config.HostPortsArgs
	// Claim is the claim that has the pod's name, or nil.
	Claim *claims.Claim
	// Elsewhere is set if only the claim's node may take the pod, and is the refusal of all others.
	Elsewhere *allocator.Refusal
	// WhyMove is set if the pod would like the claim's node, and may take another.
	WhyMove string
	// Search bounds what Fit may spend on packing. Nil means no bound.
	Search *packing.Attempt
	// named counts the refusals that have been given a holder's name.
	named atomic.Int32
	// awaited is set if the pod only has to wait for the node on which it has preempted.
	awaited atomic.Pointer[awaitedNode]

	// Reserve sets the rest.
	Node      string
	Ports     []podports.Assigned
	Addresses podports.Addresses
}

// claimant returns the name of the pod's own claim, or the zero value.
func (c *Cycle) claimant() (name types.NamespacedName) {
	if c.Claim != nil {
		name = c.Claim.NamespacedName
	}
	return name
}

// Clone shares the cycle: clones only go through Filter, which changes nothing but its atomic fields.
func (c *Cycle) Clone() fwk.StateData { return c }

// CycleOf returns the cycle that Begin stored in state, or nil.
func CycleOf(state fwk.CycleState) *Cycle {
	data, _ := state.Read(stateKey) // fails only if there is none
	cycle, _ := data.(*Cycle)
	return cycle
}

// Begin starts the cycle of a pod with this namespace and demand, in a profile with these arguments.
func (c *Cache) Begin(state fwk.CycleState, namespace string, demand *allocator.Demand, args *config.HostPortsArgs) *Cycle {
	c.latest, c.latestState = &Cycle{Demand: demand, namespace: namespace, args: args}, state
	state.Write(stateKey, c.latest)
	c.views.update()
	return c.latest
}

// current is CycleOf for Filter, which it serves without reading the state.
func (c *Cache) current(state fwk.CycleState) *Cycle {
	if state == c.latestState {
		return c.latest
	}
	return CycleOf(state)
}

// Fit returns nil if the cycle's demand fits beside the pods in info, nominees included, and beside other pods'
// claims. A simulation changes a NodeInfo but not its generation, so it bypasses the cached views.
func (c *Cache) Fit(state fwk.CycleState, info fwk.NodeInfo, simulated bool) (*allocator.Refusal, error) {
	cycle := c.current(state)
	if cycle == nil {
		return nil, errors.New(config.PluginName + " has no state for the pod: its PreFilter did not run")
	}
	refusal := c.fit(cycle, info, simulated)
	if refusal != nil {
		refusal = c.nameHolder(cycle, info, refusal)
	}
	return refusal, nil
}

func (c *Cache) fit(cycle *Cycle, info fwk.NodeInfo, simulated bool) *allocator.Refusal {
	if cycle.Claim != nil && cycle.Claim.Node == info.Node().Name {
		return c.unlessNeedless(cycle, info, c.fitAtHome(cycle, info))
	}
	if cycle.Elsewhere != nil {
		return cycle.Elsewhere
	}
	// A cached view has no nominees: adding one gives the copy a new generation.
	if b := c.views.find(info.GetGeneration()); b != nil && !simulated {
		if b.outline.HasRoomFor(cycle.Demand) {
			return nil
		}
		return b.view.fit(cycle, nil)
	}
	return c.unlessNeedless(cycle, info, c.viewOf(info, simulated).fit(cycle, c.nominees(outranked, info.GetPods())))
}

// fitAtHome is Fit for the node of the pod's own claim, which the cached view counts as taken. A pod that
// waits for that node also waits for a kept number that its predecessor's process may not have let go of.
func (c *Cache) fitAtHome(cycle *Cycle, info fwk.NodeInfo) *allocator.Refusal {
	v := c.node(cycle.Claim.Node).claimantsView(info, cycle.claimant())
	for _, kept := range cycle.Claim.Ports {
		if cycle.Elsewhere != nil && (slices.ContainsFunc(v.lingering, kept.Holding().Overlaps) || v.Config.Listening.Set.Subtract(nodeconfig.WellKnown).Overlaps(kept.Range())) {
			return &allocator.Refusal{Reason: allocator.AwaitsNode, Message: "node(s) may still have a process on the kept host port " + kept.Holding().String()}
		}
	}
	return v.fit(cycle, c.nominees(outranked, info.GetPods()))
}

// viewOf returns the view of a NodeInfo without the help of the view index.
func (c *Cache) viewOf(info fwk.NodeInfo, simulated bool) *view {
	n := c.node(info.Node().Name)
	if v := n.view.Load(); v != nil && v.generation == info.GetGeneration() && !simulated {
		return v
	}
	// Preemption and nomination pass copies with pods added or removed, which must not replace the node's view.
	own, err := c.sources.NodeInfo(info.Node().Name)
	current := err == nil && own.GetGeneration() == info.GetGeneration() && !simulated
	return n.buildView(info, current)
}

// ClaimsChanged drops a node's view. A claim is not part of the NodeInfo, so it changes no generation.
func (c *Cache) ClaimsChanged(name string) {
	if n, ok := c.nodes.Load(name); ok {
		n := n.(*node)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.setView(nil)
	}
}

// PodLeft notes that a pod was deleted or has finished. It ends the pod's reservation and
// starts its ports' reuse delay. A bound pod's ports stay held until it leaves the NodeInfo.
func (c *Cache) PodLeft(pod *v1.Pod) {
	if name := pod.Spec.NodeName; name != "" && podports.HasPorts(pod) && c.sources.NodeExists(name) {
		c.node(name).podLeft(pod)
	}
	c.Unreserve(pod.UID)
}

// Prune drops the nodes that no longer exist, unless a bind to them is in flight.
func (c *Cache) Prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, n := range c.nodes.Range {
		if n := n.(*node); len(n.reservations) == 0 && !c.sources.NodeExists(name.(string)) {
			c.nodes.Delete(name)
			n.mu.Lock()
			n.setView(nil)
			n.pruned = true
			n.mu.Unlock()
		}
	}
}

func (c *Cache) node(name string) *node {
	n, ok := c.nodes.Load(name)
	if !ok {
		n, _ = c.nodes.LoadOrStore(name, &node{cache: c, history: allocator.History{Seed: rand.Uint32()}})
	}
	return n.(*node)
}

// outranked stands for the pod in Fit, where the framework has already chosen which
// nominees to add to the NodeInfo, and so all of them count.
var outranked = &v1.Pod{Spec: v1.PodSpec{Priority: new(int32(math.MinInt32))}}

// nominees returns the demands of those candidates for which pod must leave room.
func (c *Cache) nominees(pod *v1.Pod, candidates []fwk.PodInfo) (demands []*allocator.Demand) {
	for _, candidate := range candidates {
		if demand := allocator.NomineeDemand(pod, candidate.GetPod(), c.sources.Demand); demand != nil {
			demands = append(demands, demand)
		}
	}
	return demands
}
