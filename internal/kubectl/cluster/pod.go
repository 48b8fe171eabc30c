package cluster

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/pkg/podports"
)

// Phase is how far a pod is from serving on its ports.
type Phase string

// The phases of a pod.
const (
	Waiting     Phase = "Waiting"
	Assigned    Phase = "Assigned"
	Ready       Phase = "Ready"
	Terminating Phase = "Terminating"
)

// Source says how a pod came by a port.
type Source string

// The sources of a port.
const (
	// Static is a hostPort field.
	Static Source = "static"
	// Dynamic is the answer to a request.
	Dynamic Source = "assigned"
	// Salvaged is what the scheduler takes a pod to hold whose record it cannot read.
	Salvaged Source = "salvaged"
	// Requested is a request that has no answer, and so no numbers.
	Requested Source = "requested"
)

// Port is a port or block of one pod.
type Port struct {
	podports.Holding
	Name, Pool string
	Source     Source
	// ContainerPort is where the first port leads inside the pod.
	ContainerPort int
}

// Pod is the little that is kept of a pod with ports.
type Pod struct {
	Namespace, Name, Node string
	UID                   types.UID
	Phase                 Phase
	Ports                 []Port
	// Told is what the scheduler gave the pod as its node's address.
	Told            podports.Addresses
	HostIPs, PodIPs []string
	HostNetwork     bool
	// Nominee is the whole pod, while it waits for a preemption to make room.
	Nominee *v1.Pod
}

// String returns NAMESPACE/NAME.
func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

// Holds reports whether the pod keeps one of its ports from others, or only wants it.
func (p *Pod) Holds(port Port) bool { return p.Node != "" && port.Source != Requested }

// Held returns the ports that the pod holds. A nil pod holds none.
func (p *Pod) Held() []Port {
	if p == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Ports), func(port Port) bool { return !p.Holds(port) })
}

// Summarize returns what is kept of a pod, or nil if it neither holds nor wants a port.
func (r *Reader) Summarize(pod *v1.Pod) *Pod {
	if !podports.HasPorts(pod) || podports.Finished(pod) {
		return nil
	}
	p := &Pod{Namespace: r.share(pod.Namespace), Name: pod.Name, Node: r.share(pod.Spec.NodeName), UID: pod.UID, HostNetwork: pod.Spec.HostNetwork}
	p.Ports = slices.Concat(r.dynamicPorts(pod), r.staticPorts(pod))
	if len(p.Ports) == 0 {
		return nil
	}
	if p.Ports[0].Source == Dynamic {
		told := podports.AddressesOf(pod)
		p.Told = podports.Addresses{Preferred: r.share(told.Preferred), IPv4: r.share(told.IPv4), IPv6: r.share(told.IPv6)}
	}
	for _, ip := range pod.Status.HostIPs {
		p.HostIPs = append(p.HostIPs, r.share(ip.IP))
	}
	for _, ip := range pod.Status.PodIPs {
		p.PodIPs = append(p.PodIPs, ip.IP)
	}
	if p.Node == "" && pod.Status.NominatedNodeName != "" {
		p.Nominee = pod.DeepCopy() // or it would pin its whole page
	}
	switch {
	case pod.DeletionTimestamp != nil:
		p.Phase = Terminating
	case p.Node == "" || p.Ports[0].Source == Requested:
		p.Phase = Waiting
	case slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue }):
		p.Phase = Ready
	default:
		p.Phase = Assigned
	}
	return p
}

func (r *Reader) dynamicPorts(pod *v1.Pod) []Port {
	var ports []Port
	record, err := podports.RecordOf(pod)
	if err == nil {
		for _, a := range record.Ports {
			ports = append(ports, Port{Holding: a.Holding(), Name: r.share(a.Name), Pool: r.share(a.Pool), Source: Dynamic, ContainerPort: cmp.Or(a.ContainerPort, a.Port)})
		}
		return ports
	}
	if !errors.Is(err, podports.ErrNoRecord) {
		r.console.Warnf("pod %s/%s: %v", pod.Namespace, pod.Name, err)
	}
	for _, h := range podports.Dynamic(pod) {
		ports = append(ports, Port{Holding: h, Source: Salvaged, ContainerPort: int(h.Ports.First)})
	}
	if len(ports) > 0 {
		slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.String(), b.String()) })
		return slices.Compact(ports)
	}
	for key, value := range podports.RequestAnnotations(pod) {
		name := key[len(podports.RequestPrefix):]
		request, _ := podports.ParseRequest(name, value) // a bad request waits too, and explain says why
		ports = append(ports, Port{Holding: podports.Holding{Protocols: request.Protocols}, Name: r.share(name), Pool: r.share(request.Pool), Source: Requested})
	}
	slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}

func (r *Reader) staticPorts(pod *v1.Pod) []Port {
	var ports []Port
	for h, declared := range podports.StaticDeclarations(pod) {
		ports = append(ports, Port{Holding: h, Name: r.share(declared.Name), Source: Static, ContainerPort: int(declared.ContainerPort)})
	}
	return ports
}
