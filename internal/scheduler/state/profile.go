package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	"hostports.dev/scheduler/internal/scheduler/waiting"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Profile is the state as one of the scheduler's profiles sees it.
type Profile struct {
	*State
	SchedulerName string
	Waiting       *waiting.Counter

	args  *config.HostPortsArgs
	pools func() *pools.Table
}

// AddProfile takes arguments that have been defaulted and validated.
func (s *State) AddProfile(ctx context.Context, name string, args *config.HostPortsArgs) (_ *Profile, err error) {
	p := &Profile{State: s, SchedulerName: name, args: args}
	p.Waiting = &waiting.Counter{Profile: name, Demand: p.demand, Pods: s.pods, Nodes: s.nodes, Claims: s.Claims.OnNode, Budget: s.Searcher.Budget}
	if args.PoolSource == config.PoolSourceAPI {
		if p.pools, err = p.followPools(ctx); err != nil {
			return nil, err
		}
	} else {
		table := pools.New(args, nil)
		for _, pool := range table.Serving() {
			if warning := pool.Warning(); warning != "" {
				s.logger.Info("Warning: "+warning, "profile", name, "pool", pool.Name)
			}
		}
		p.pools = func() *pools.Table { return table }
		p.exportPools(&pools.Table{}, table)
	}
	s.Ports.KeepHistory(args.ReuseDelay.Duration)
	s.profiles[name] = p
	metrics.Rollbacks.WithLabelValues(name).Add(0)
	go p.Waiting.Run(ctx, s.host.Informers.Core().V1().Pods().Informer().HasSynced)
	return p, nil
}

// exportPools gives each pool its series from the start, because Prometheus cannot see the increase with which a counter first appears.
func (p *Profile) exportPools(before, after *pools.Table) {
	for _, pool := range after.Serving() {
		metrics.Assignments.WithLabelValues(p.SchedulerName, pool.Name).Add(0)
	}
	for _, pool := range before.Serving() {
		if after.Err() == nil && after.Get(pool.Name) == nil {
			metrics.Assignments.DeleteLabelValues(p.SchedulerName, pool.Name)
		}
	}
}

// demand works out what the pod needs under this profile's pools.
func (p *Profile) demand(pod *v1.Pod) (*allocator.Demand, *allocator.Refusal) {
	return p.demandIf(pod, false)
}

// demandIf is demand for a pod that is moving, or not, from the node of its claim.
func (p *Profile) demandIf(pod *v1.Pod, moving bool) (*allocator.Demand, *allocator.Refusal) {
	if !podports.HasRequests(pod) {
		return allocator.StaticDemand(pod), nil
	}
	namespace, err := p.namespaces.Get(pod.Namespace)
	if err != nil {
		return nil, allocator.ErrNamespaceUnseen // its arrival wakes the pod
	}
	return claims.Demand(pod, allocator.Rules{
		Pools: p.pools(), NamespaceLabels: namespace.Labels, AddressPreference: p.args.AddressPreference,
		Kept: p.Claims.Of(claims.NameOf(pod)).Kept(), Withheld: p.foreign.Withheld(), Moving: moving,
		GroupNumber: func(group, request string) (podports.Assigned, bool) {
			return p.Groups.Number(pod.Namespace, group, request)
		},
	}, p.Claims.Off())
}

// Begin starts an attempt to schedule a pod with ports. A refusal holds on every node. After an error the attempt should be made again.
func (p *Profile) Begin(cycleState fwk.CycleState, pod *v1.Pod) (*allocator.Refusal, error) {
	p.scheduling.Store(true)
	for _, await := range p.firstLists {
		await()
	}
	// Any port could be a claimed one, or one that an endpoint still leads to.
	if err := cmp.Or(p.Claims.Err(), p.Endpoints.Err()); err != nil {
		return nil, err
	}
	demand, refusal := p.demand(pod)
	if refusal != nil {
		return refusal, nil
	}
	cycle := p.Ports.Begin(cycleState, pod.Namespace, demand, p.args)
	if cycle.Claim = p.Claims.Of(claims.NameOf(pod)); cycle.Claim == nil {
		return nil, nil
	}
	if claims.Wanted(demand.Requests) > 0 {
		if err := p.steer(pod, cycle); err != nil || cycle.Elsewhere != nil {
			return nil, err
		}
	}
	if demand, refusal = p.demandIf(pod, true); refusal == nil {
		cycle.Demand = demand
	}
	return refusal, nil
}

// steer decides whether this attempt is only for the node of the pod's claim. A score would not
// do, because the scheduler scores only a sample of the nodes, and a pod must be able to wait.
//
// Once the wait is over, the attempts take turns: one on the claim's node, and straight after it one on
// all nodes. So a pod that was held up by something else still goes back to its node if that can take it.
func (p *Profile) steer(pod *v1.Pod, cycle *portcache.Cycle) error {
	const soon = 500 * time.Millisecond
	c := cycle.Claim
	if home, err := p.host.NodeInfo(c.Node); err == nil && slices.ContainsFunc(home.GetPods(), func(other fwk.PodInfo) bool {
		return claims.NameOf(other.GetPod()) == c.NamespacedName && other.GetPod().UID != pod.UID
	}) {
		return fmt.Errorf("the scheduler has not yet seen the last pod of this name leave node %s", c.Node)
	}
	if cycle.WhyMove = claims.WhyMove(pod, p.node(c.Node)); cycle.WhyMove != "" {
		return nil
	}
	left := c.WaitLeft(pod, p.host.Clock.Now())
	if since, ok := p.ungated.Load(pod.UID); ok {
		left = max(left, c.NodeWait-p.host.Clock.Since(since.(time.Time)))
	}
	// An attempt on the claim's node alone would cost a pod the room that it has made on another.
	hasPreempted := left <= 0 && pod.Status.NominatedNodeName != "" && pod.Status.NominatedNodeName != c.Node
	if _, tried := p.triedHome.LoadAndDelete(pod.UID); tried || hasPreempted {
		cycle.WhyMove = fmt.Sprintf("the node did not take it within %s", c.NodeWait)
		return nil
	}
	if left <= 0 {
		p.triedHome.Store(pod.UID, struct{}{})
	}
	p.alarms.AddAfter(c.NamespacedName, max(left, soon))
	cycle.Elsewhere = c.Elsewhere()
	return nil
}
