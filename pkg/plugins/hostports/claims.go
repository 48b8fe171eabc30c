package hostports

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// This file brings a pod back to the node of its claim.
//
// A score would not do, because the scheduler scores only a sample of the nodes. Narrowing
// the nodes in PreFilter would strand the pod, or preempt, when its node cannot take it. So
// the first Filter of the cycle tries the claim's node with every plugin, and only if that
// passes are the other nodes refused.

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// steer sets cycle.Home, if the pod asks to come back.
func (pl *HostPorts) steer(ctx context.Context, state fwk.CycleState, pod *v1.Pod, cycle *portcache.Cycle) error {
	if cycle.Claim == nil || !claims.Wanted(cycle.Demand.Requests) {
		return nil
	}
	verdict := func(why string) func() *fwk.Status {
		return func() *fwk.Status { return fwk.NewStatus(fwk.Unschedulable, why) }
	}
	home, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(cycle.Claim.Node)
	switch _, refused := pl.refusedAtHome.Load(pod.UID); {
	case err != nil:
		cycle.Home = verdict("the node is gone")
	case refused:
		cycle.Home = verdict("an extender or another plugin ruled it out")
	case slices.ContainsFunc(home.GetPods(), func(p fwk.PodInfo) bool { return nameOf(p.GetPod()) == nameOf(pod) && p.GetPod().UID != pod.UID }):
		return fmt.Errorf("the scheduler has not yet seen the last pod of this name leave node %s", cycle.Claim.Node)
	default:
		// The other plugins' state is complete only once PreFilter has ended.
		cycle.Home = sync.OnceValue(func() *fwk.Status { return pl.handle.RunFilterPluginsWithNominatedPods(ctx, state, pod, home) })
	}
	return nil
}

// isSteeredAway reports whether a steered pod is going to its claim's node, and this is another.
func isSteeredAway(cycle *portcache.Cycle, node string) bool {
	away := node != cycle.Claim.Node && cycle.Home().IsSuccess()
	if away {
		cycle.Steered.Store(true)
	}
	return away
}

// stopSteering retries the pod on all nodes, if its claim's node passed the filters and still did not get it.
// A refusal in another plugin's PreFilter, such as that of a gang which is not yet complete, says nothing of the node.
func (pl *HostPorts) stopSteering(ctx context.Context, pod *v1.Pod, cycle *portcache.Cycle) {
	if cycle != nil && cycle.Steered.Load() {
		pl.refusedAtHome.Store(pod.UID, struct{}{})
		pl.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{pod.Name: pod})
	}
}

// claimChanged outdates the views of the claim's nodes, and wakes the pods that can use the ports it kept.
func (s *shared) claimChanged(ctx context.Context, h handle, before, after *claims.Claim) {
	if after != nil {
		s.ports.ClaimsChanged(after.Node)
	}
	if before != nil {
		s.ports.ClaimsChanged(before.Node)
		s.wake(ctx, h, s.wakeup.ClaimEnded(before.Node, before.Ports))
	}
}

// reportChanges tells a bound pod if it lacks the node or a number that keep or sticky asked for.
func (pl *HostPorts) reportChanges(pod *v1.Pod, cycle *portcache.Cycle) {
	var kept, sticky []string
	if cycle.Home != nil && cycle.Node != cycle.Claim.Node {
		kept = append(kept, fmt.Sprintf("it moved from node %s to %s (%s)", cycle.Claim.Node, cycle.Node, cycle.WhyMoved))
	}
	for i, port := range cycle.Ports {
		if first, ok := cycle.Demand.Preferred(i); ok && first != port.Port && port.Keep {
			kept = append(kept, fmt.Sprintf("%s changed from %d to %d", port.Name, first, port.Port))
		} else if ok && first != port.Port {
			sticky = append(sticky, fmt.Sprintf("%s has %d in place of %d", port.Name, port.Port, first))
		}
	}
	if len(kept) > 0 {
		pl.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeWarning, "HostPortClaimNotKept", "Binding", "The pod's address has changed: %.900s", strings.Join(kept, "; "))
	}
	if len(sticky) > 0 {
		pl.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeWarning, "HostPortNotSticky", "Binding",
			"A sticky number is taken on node %s: %.600s. Use a larger pool, or the option keep", cycle.Node, strings.Join(sticky, "; "))
	}
}

// claimsTurnedOn wakes every pod that was refused for wanting a claim.
func (s *shared) claimsTurnedOn(ctx context.Context, h handle) {
	s.wake(ctx, h, func(pod *v1.Pod) bool {
		requests, _ := podports.Requests(pod) // an invalid request is refused for that reason first
		return claims.Wanted(requests)
	})
}
