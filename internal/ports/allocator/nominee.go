package allocator

import (
	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// NomineeDemand returns what must still fit for a nominee, a pod that preemption has promised
// a place on the node, once pod is placed there. It returns nil if pod
// need leave no room for it. Both pods belong to one scheduler: kube-scheduler
// does not queue another scheduler's pods, and so never sees their nominations.
//
// inProfile returns a pod's demand under its own profile. It returns nil if that
// profile does not run the plugin, or refuses the pod's requests. The nominee then
// keeps its static ports, as it would under the NodePorts plugin.
func NomineeDemand(pod, nominee *v1.Pod, inProfile func(*v1.Pod) *Demand) *Demand {
	// A nominee that has a node is there for an in-place resize, and holds its ports already.
	if nominee.UID == pod.UID || nominee.Spec.NodeName != "" || !podports.HasPorts(nominee) ||
		corev1helpers.PodPriority(nominee) < corev1helpers.PodPriority(pod) {
		return nil
	}
	if demand := inProfile(nominee); demand != nil {
		return demand
	}
	return StaticDemand(nominee)
}
