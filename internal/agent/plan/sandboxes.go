package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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

func lacksSandbox(pod *v1.Pod) bool {
	return conditionOf(pod, v1.PodReadyToStartContainers).Status == v1.ConditionFalse
}

// LostSandboxes has the pods whose status is still the one that they had without a sandbox. From Kubernetes 1.36 on, the kubelet
// reports a new sandbox at once, beside the old one's addresses. It corrects those only after it has started a container.
type LostSandboxes map[types.UID]lostSandbox

type lostSandbox struct {
	status   string
	lastSeen time.Time
}

// maxDoubt ends the doubt about a pod whose status never changes, because its sandbox only seemed to have gone.
const maxDoubt = 2 * time.Minute

// Next returns what is known after another look at the node's pods.
func (l LostSandboxes) Next(pods []*v1.Pod, now time.Time) LostSandboxes {
	next, statusOf := LostSandboxes{}, func(pod *v1.Pod) string { return fmt.Sprint(sandboxOf(pod), pod.Status.PodIPs) }
	for _, pod := range pods {
		if lacksSandbox(pod) {
			next[pod.UID] = lostSandbox{statusOf(pod), now}
		} else if lost, known := l[pod.UID]; known && lost.status == statusOf(pod) && now.Sub(lost.lastSeen) < maxDoubt {
			next[pod.UID] = lost
		}
	}
	return next
}

// addressesOf returns nothing while the pod's status may show an address that the network plugin has since given to another pod.
func (n Node) addressesOf(pod *v1.Pod) []netip.Addr {
	if _, lost := n.Lost[pod.UID]; lost || lacksSandbox(pod) {
		return nil
	}
	var addresses []netip.Addr
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.IsGlobalUnicast() {
			addresses = append(addresses, address.WithZone("").Unmap())
		}
	}
	return addresses
}
