package hostports

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/podports"
)

const stateKey fwk.StateKey = Name

// podState is the plugin's part of the cycle state of a pod with ports.
type podState struct {
	demand *allocator.Demand

	// Reserve sets the rest.
	node      string
	ports     []podports.Assigned
	addresses podports.Addresses
}

// Clone shares the state: clones only go through Filter, which does not change it.
func (s *podState) Clone() fwk.StateData { return s }

// stateOf returns nil for a pod that PreFilter skipped.
func stateOf(state fwk.CycleState) *podState {
	data, _ := state.Read(stateKey) // fails only if there is none
	s, _ := data.(*podState)
	return s
}

// latestCycle is the last cycle with ports to have begun. Comparing with it saves
// Filter reading the cycle state, which would take longer than all else that it does.
type latestCycle struct {
	cycle fwk.CycleState
	state *podState
}

// PreFilter works out the pod's demand, once for all nodes.
func (pl *HostPorts) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*preFilterResult, *fwk.Status) {
	pl.scheduling.Store(true)
	// A pod with a node is here for an in-place resize, and has its ports.
	if pod.Spec.NodeName != "" || !podports.HasPorts(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	demand, refusal := pl.demand(pod)
	if refusal != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, refusal.Message)
	}
	s := &podState{demand: demand}
	state.Write(stateKey, s)
	pl.latest = latestCycle{state, s}
	pl.nodes.views.update()
	return nil, nil
}

// PreFilterExtensions returns nil: Filter sees simulated pods in the NodeInfo itself.
func (pl *HostPorts) PreFilterExtensions() preFilterExtensions { return nil } //nolint:revive // an alias of the framework's exported type

// Filter checks that all the pod's ports fit on the node.
func (pl *HostPorts) Filter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, info fwk.NodeInfo) *fwk.Status {
	s := pl.latest.state
	if state != pl.latest.cycle {
		if s = stateOf(state); s == nil {
			return fwk.AsStatus(fmt.Errorf("%s has no state for the pod: its PreFilter did not run", Name))
		}
	}
	var v *view
	simulated := isSimulation(state)
	if slot := pl.nodes.views.find(info.GetGeneration()); slot != nil && !simulated {
		if slot.glance.SurelyFits(s.demand) {
			return nil
		}
		v = slot.view
	}
	// A cached view has no rivals: adding a nominated pod gives the copy a new generation.
	var rivals []*allocator.Demand
	if v == nil {
		v, rivals = pl.viewOf(info, simulated)
	}
	refusal := v.Fit(s.demand, rivals)
	if refusal == nil {
		return nil
	}
	if refusal.Reason == allocator.NoAddress {
		pl.retryIfAddressesChanged(ctx, pod, info.Node())
	}
	return v.status(refusal)
}

// viewOf returns the view of a NodeInfo, and what the pods nominated in it need.
func (pl *HostPorts) viewOf(info fwk.NodeInfo, simulated bool) (*view, []*allocator.Demand) {
	n := pl.nodes.get(info.Node().Name)
	if v := n.view.Load(); !simulated && v != nil && v.generation == info.GetGeneration() {
		return v, nil
	}
	v, nominated := n.index(info, !simulated && pl.isCurrent(info))
	return v, pl.rivals(nominated)
}

// isCurrent tells the snapshot's own NodeInfo from a copy to which preemption or
// nomination has added or removed pods.
func (pl *HostPorts) isCurrent(info fwk.NodeInfo) bool {
	current, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(info.Node().Name)
	return err == nil && current.GetGeneration() == info.GetGeneration()
}

// rivals returns what nominated pods are going to need, each under its own profile.
func (pl *HostPorts) rivals(nominated []*v1.Pod) []*allocator.Demand {
	var rivals []*allocator.Demand
	for _, pod := range nominated {
		var demand *allocator.Demand
		if profile, ok := pl.profiles[pod.Spec.SchedulerName]; ok {
			demand, _ = profile.demand(pod)
		}
		if demand == nil {
			demand = allocator.StaticDemand(pod)
		}
		rivals = append(rivals, demand)
	}
	return rivals
}

// retryIfAddressesChanged closes a race. The queue has no event for addresses, so
// our own handler wakes the pod, perhaps before the scheduler's has updated the node.
func (pl *HostPorts) retryIfAddressesChanged(ctx context.Context, pod *v1.Pod, seen *v1.Node) {
	if live, err := pl.nodeLister.Get(seen.Name); err == nil && !slices.Equal(live.Status.Addresses, seen.Status.Addresses) {
		pl.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{pod.Name: pod})
	}
}
