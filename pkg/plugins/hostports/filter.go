package hostports

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// PreFilter works out the pod's demand, once for all nodes.
func (pl *HostPorts) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*preFilterResult, *fwk.Status) {
	pl.scheduling.Store(true)
	// A pod with a node is here for an in-place resize, and has its ports.
	if pod.Spec.NodeName != "" || !podports.HasPorts(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if err := pl.claims.Await(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	demand, refusal := pl.demand(pod)
	if refusal != nil {
		return nil, reject(refusal)
	}
	cycle := pl.ports.Begin(state, demand, pl.args)
	cycle.Claim = pl.claims.Of(nameOf(pod))
	return nil, fwk.AsStatus(pl.steer(ctx, state, pod, cycle))
}

// PreFilterExtensions returns nil: Filter sees simulated pods in the NodeInfo itself.
func (pl *HostPorts) PreFilterExtensions() preFilterExtensions { return nil } //nolint:revive // an alias of the framework's exported type

// Filter checks that all the pod's ports fit on the node.
func (pl *HostPorts) Filter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	refusal, err := pl.ports.Fit(state, info, isSimulation(state))
	if err != nil {
		return fwk.AsStatus(err)
	}
	if refusal == nil {
		if cycle := pl.ports.Current(state); cycle.Home != nil && isSteeredAway(cycle, info.Node().Name) {
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are not the node of the pod's HostPortClaim")
		}
		return nil
	}
	if refusal.Reason == allocator.NoAddress {
		pl.retryIfAddressesChanged(ctx, pod, info.Node())
	}
	return reject(refusal)
}

// PostFilter tells the monitor why no node took the pod. It evicts nothing.
func (pl *HostPorts) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses nodeStatuses) (*postFilterResult, *fwk.Status) {
	nodes, _ := pl.handle.SnapshotSharedLister().NodeInfos().List() // PreFilter would have failed on an error
	pl.waiting.Note(pod, portcache.CycleOf(state), nodes, statuses.Get)
	pl.stopSteering(ctx, pod, portcache.CycleOf(state))
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// reject returns a new status each time, because the framework writes to it.
// Preemption passes over a node whose status is UnschedulableAndUnresolvable.
func reject(refusal *allocator.Refusal) *fwk.Status {
	if refusal.EvictionMayHelp() {
		return fwk.NewStatus(fwk.Unschedulable).WithError(refusal)
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable).WithError(refusal)
}
