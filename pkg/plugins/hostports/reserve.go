package hostports

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/podports"
)

// Reserve chooses the pod's ports on the node, all or none, and keeps them from
// other pods until the scheduler's cache shows the outcome of the bind.
func (pl *HostPorts) Reserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	s := stateOf(state)
	if s == nil {
		return nil
	}
	info, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
	if err != nil {
		return fwk.AsStatus(err)
	}
	rivals, simulated := pl.rivals(pl.nominatedAbove(pod, nodeName)), isSimulation(state)
	err = pl.nodes.reserve(pod, info, simulated, func(node *allocator.Node, history *allocator.History) ([]podports.Holding, error) {
		// A gang's simulation showed that its members fit with these very ports.
		if s.node != nodeName || slices.ContainsFunc(s.holdings(pod), func(h podports.Holding) bool { return !node.IsFree(h) }) {
			avoid := append(initPorts(info), history.Resting(pl.Clock.Now().Add(-pl.args.ReuseDelay.Duration))...)
			ports, refusal := node.Choose(s.demand, rivals, history, avoid)
			if refusal != nil {
				return nil, refusal
			}
			s.node, s.ports, s.addresses = nodeName, ports, node.Config.Addresses(pl.args.AddressPreference)
		}
		if !simulated {
			history.Advance(s.demand, s.ports)
		}
		return s.holdings(pod), nil
	})
	if err != nil {
		// An error is retried after a backoff; a rejection would wait for an event.
		return fwk.AsStatus(fmt.Errorf("reserving host ports on node %s: %w", nodeName, err))
	}
	klog.FromContext(ctx).V(4).Info("Reserved host ports", "pod", klog.KObj(pod), "node", nodeName, "ports", s.ports)
	return nil
}

// Unreserve gives the ports back. The framework calls it after any failure from
// Reserve on, and Bind fails only once it knows that it has not committed.
func (pl *HostPorts) Unreserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) {
	s := stateOf(state)
	if s == nil || s.node == "" {
		return
	}
	pl.nodes.unreserve(pod.UID)
	if !isSimulation(state) {
		metrics.Rollbacks.WithLabelValues(pl.profile).Inc()
		klog.FromContext(ctx).V(2).Info("Rolled back host ports", "pod", klog.KObj(pod), "node", nodeName, "ports", s.ports)
	}
}

func (s *podState) holdings(pod *v1.Pod) []podports.Holding {
	return append(podports.Holdings(s.ports), podports.Static(pod)...)
}

// nominatedAbove returns the pods that the framework adds to the node for Filter.
func (pl *HostPorts) nominatedAbove(pod *v1.Pod, nodeName string) []*v1.Pod {
	var nominated []*v1.Pod
	for _, info := range pl.handle.NominatedPodsForNode(nodeName) {
		other := info.GetPod()
		if other.UID != pod.UID && other.Spec.NodeName == "" && podports.HasPorts(other) && corev1helpers.PodPriority(other) >= corev1helpers.PodPriority(pod) {
			nominated = append(nominated, other)
		}
	}
	return nominated
}

// initPorts returns the ports that init containers on the node may bind for a while.
func initPorts(info fwk.NodeInfo) []podports.Holding {
	var ports []podports.Holding
	for _, podInfo := range info.GetPods() {
		ports = append(ports, podports.Transient(podInfo.GetPod())...)
	}
	return ports
}
