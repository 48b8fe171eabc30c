package podports

import (
	"iter"
	"net/netip"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/portset"
)

// Static returns the hostPort fields of the containers that run for the pod's
// whole life: ordinary containers and sidecars. The kubelet counts the same ones.
func Static(pod *v1.Pod) []Holding { return collect(hostPorts(pod, false)) }

// StaticDeclarations yields what Static returns, each with the entry that declares it.
func StaticDeclarations(pod *v1.Pod) iter.Seq2[Holding, *v1.ContainerPort] {
	return func(yield func(Holding, *v1.ContainerPort) bool) {
		for port := range hostPorts(pod, false) {
			if !yield(holdingOf(port), port) {
				return
			}
		}
	}
}

// Transient returns the hostPort fields of init containers other than sidecars. Kubernetes
// does not count them as held, although on the host network they can be bound.
func Transient(pod *v1.Pod) []Holding { return collect(hostPorts(pod, true)) }

// hostPorts yields the entries that have a hostPort: those of Transient, or else those of Static.
func hostPorts(pod *v1.Pod, transient bool) iter.Seq[*v1.ContainerPort] {
	return func(yield func(*v1.ContainerPort) bool) {
		for kind, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range containers {
				c := &containers[i]
				lifelong := kind == 0 || isSidecar(c)
				if lifelong == transient {
					continue
				}
				for j := range c.Ports {
					if c.Ports[j].HostPort > 0 && !yield(&c.Ports[j]) {
						return
					}
				}
			}
		}
	}
}

func collect(ports iter.Seq[*v1.ContainerPort]) []Holding {
	var holdings []Holding
	for port := range ports {
		holdings = append(holdings, holdingOf(port))
	}
	return holdings
}

func holdingOf(port *v1.ContainerPort) Holding {
	return Holding{Ports: portset.Span(int(port.HostPort), 1), Protocols: ProtocolOf(port.Protocol), Address: hostAddress(port.HostIP)}
}

// hostAddress parses a hostIP, so that two spellings of one address compare equal.
// The API does not validate the field, so anything unreadable counts as every address.
func hostAddress(hostIP string) netip.Addr {
	if hostIP == "" {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(hostIP)
	if address = address.WithZone("").Unmap(); address == netip.IPv4Unspecified() {
		return netip.Addr{}
	}
	return address
}
