package plan

import (
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Listeners has the ports with a listening socket in the node's own network
// namespace, on any address. The index is that of podports.Protocols.Has.
type Listeners [podports.NumProtocols]portset.Set

// PortsInUse returns the ports, in any protocol, that host processes and Services use on the node.
// UDP sockets on ephemeral ports are left out, because a client's socket there looks like a server's.
func (n Node) PortsInUse(ephemeral portset.Set) portset.Set {
	listeners := n.Listeners
	for i := range listeners {
		if podports.UDP.Has(i) {
			listeners[i] = listeners[i].Subtract(ephemeral)
		}
	}
	inUse := listeners.unowned(n.Pods)
	for _, holding := range n.servicesOnNode() {
		inUse = inUse.Union(portset.New(holding.Ports))
	}
	return inUse
}

// unowned returns the ports, in any protocol, whose sockets belong to no pod. A socket
// on a forwarded port is not its pod's, because that pod has its own network namespace.
func (l Listeners) unowned(pods []*v1.Pod) portset.Set {
	var held [podports.NumProtocols][]portset.Range
	for _, pod := range pods {
		if podports.Finished(pod) {
			continue
		}
		for _, holding := range heldOnHost(pod) {
			for i := range held {
				if holding.Protocols.Has(i) {
					held[i] = append(held[i], holding.Ports)
				}
			}
		}
	}
	var unowned portset.Set
	for i, ports := range l {
		unowned = unowned.Union(ports.Subtract(portset.New(held[i]...)))
	}
	return unowned
}

// Annotation writes ports as the value of the node's listening annotation. If
// that would be too long for the scheduler to read, it also lists the ports in the
// smallest gaps, which joins their ranges.
func Annotation(ports portset.Set) string {
	for width := 1; len(ports.String()) > portset.MaxTextLen; width *= 2 {
		var gaps []portset.Range
		for _, gap := range ports.Complement().Ranges() {
			if gap.Len() <= width {
				gaps = append(gaps, gap)
			}
		}
		ports = ports.Union(portset.New(gaps...))
	}
	return ports.String()
}
