// Package nominee owns the rule for how much room a pod must leave on a node for
// its nominees: the pods that preemption has promised a place there.
package nominee

import (
	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/podports"
)

// Demand returns what must still fit for nominee once pod is placed, or nil if pod
// need leave no room for it. Both pods belong to one scheduler: kube-scheduler
// does not queue another scheduler's pods, and so never sees their nominations.
//
// inProfile returns a pod's demand under its own profile. It returns nil if that
// profile does not run the plugin, or refuses the pod's requests. The nominee then
// keeps its static ports, as it would under the NodePorts plugin.
func Demand(pod, nominee *v1.Pod, inProfile func(*v1.Pod) *allocator.Demand) *allocator.Demand {
	// A nominee that has a node is there for an in-place resize, and holds its ports already.
	if nominee.UID == pod.UID || nominee.Spec.NodeName != "" || !podports.HasPorts(nominee) ||
		corev1helpers.PodPriority(nominee) < corev1helpers.PodPriority(pod) {
		return nil
	}
	if demand := inProfile(nominee); demand != nil {
		return demand
	}
	return allocator.StaticDemand(nominee)
}
