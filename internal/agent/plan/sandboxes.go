package plan

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Sandboxes names the sandbox behind each address that a forward leads to. A name changes whenever the address may have moved to another interface.
type Sandboxes map[netip.Addr]string

// sandboxOf stands in for the sandbox's ID, which a pod's status lacks. In a new sandbox, the kubelet starts every container again.
func sandboxOf(pod *v1.Pod) string {
	name := string(pod.UID)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		name += " " + status.ContainerID
	}
	return name
}
