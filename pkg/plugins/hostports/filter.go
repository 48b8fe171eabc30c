package hostports

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/foreign"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// PreFilter works out the pod's demand, once for all nodes.
func (pl *HostPorts) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*preFilterResult, *fwk.Status) {
	// A pod with a node is here for an in-place resize, and has its ports.
	if pod.Spec.NodeName != "" || !podports.HasPorts(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	refusal, err := pl.profile.Begin(state, pod)
	if refusal == nil && err == nil {
		refusal = pl.profile.Ports.Survey(portcache.CycleOf(state), pod, nodes, isSimulation(state))
	}
	if refusal != nil {
		return nil, reject(refusal)
	}
	// A gang's preemption runs cycles of its own, and would take an undecided node for a full one.
	if err == nil && !isSimulation(state) {
		portcache.CycleOf(state).Search = pl.profile.Searcher.Begin(pod)
	}
	return nil, fwk.AsStatus(err)
}

// PreFilterExtensions returns nil: Filter sees simulated pods in the NodeInfo itself.
func (pl *HostPorts) PreFilterExtensions() preFilterExtensions { return nil } //nolint:revive // an alias of the framework's exported type

// Filter checks that all the pod's ports fit on the node.
func (pl *HostPorts) Filter(_ context.Context, state fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	refusal, err := pl.profile.Ports.Fit(state, info, isSimulation(state))
	if refusal == nil && err == nil {
		refusal = pl.profile.AwaitAgent(pod, info.Node())
	}
	if refusal == nil {
		return fwk.AsStatus(err)
	}
	if refusal.Reason == allocator.NoAddress {
		pl.profile.RetryIfAddressesChanged(pod, info.Node())
	}
	if refusal.Lingering {
		pl.profile.Ports.AwaitIfNominated(portcache.CycleOf(state), pod, info, refusal, pl.handle.NominatedPodsForNode(info.Node().Name))
	}
	if refusal.EvictionMayHelp() && foreign.MustYield(pod, info.GetPods()) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable).WithError(refusal)
	}
	return reject(refusal)
}

// PostFilter notes why no node took the pod, for the metric of waiting pods. It evicts nothing.
func (pl *HostPorts) PostFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, statuses nodeStatuses) (*postFilterResult, *fwk.Status) {
	nodes, _ := pl.handle.SnapshotSharedLister().NodeInfos().List() // PreFilter would have failed on an error
	pl.profile.Waiting.Note(pod, portcache.CycleOf(state), nodes, statuses.Get)
	// Preemption has found no more victims, and would take the nomination away.
	if node := portcache.CycleOf(state).Awaited(); node != "" {
		return framework.NewPostFilterResultWithNominatedNode(node), fwk.NewStatus(fwk.Unschedulable)
	}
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
