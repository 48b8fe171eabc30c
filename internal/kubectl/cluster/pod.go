package cluster

import (
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
)

// Phase is how far a pod is from serving on its ports.
type Phase string

// The phases of a pod.
const (
	Waiting     Phase = "Waiting"
	Assigned    Phase = "Assigned"
	Ready       Phase = "Ready"
	Terminating Phase = "Terminating"
	// Unassigned is a pod that was bound without its requests being answered. They never will be.
	Unassigned Phase = "Unassigned"
	// Away stands for a pod that has a claim, and Planned for one that a dry run has placed.
	Away    Phase = "Away"
	Planned Phase = "Planned"
)

// Requested marks a request that the scheduler has not answered, and so has no numbers.
const Requested podports.Source = "requested"

// Port is a port or block that a pod holds or requests.
type Port = podports.HeldPort

// Pod is a summary of a pod with ports, small enough to keep one for every pod in a cluster.
type Pod struct {
	Namespace, Name, Node string
	UID                   types.UID
	Phase                 Phase
	Ports                 []Port
	// Told is what the scheduler gave the pod as its node's address.
	Told            podports.Addresses
	HostIPs, PodIPs []string
	HostNetwork     bool
	// Distrusted says that the pod's record cannot be trusted. It holds its ports, but nothing forwards or publishes them.
	Distrusted bool
	// Unbound is the whole pod, while it waits for a preemption to make room, or waits with static ports and no request.
	Unbound *v1.Pod
	// Claim is set for a stand-in, whose phase is Away.
	Claim *Claim
}

// String returns NAMESPACE/NAME.
func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

// Holds reports whether the pod keeps one of its ports from others, rather than only requesting it.
func (p *Pod) Holds(port Port) bool { return p.Node != "" && port.Source != Requested }

// Held returns the ports that the pod holds. A nil pod holds none.
func (p *Pod) Held() []Port {
	if p == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Ports), func(port Port) bool { return !p.Holds(port) })
}

func (p *Pod) holdings() (holdings []podports.Holding) {
	for _, port := range p.Ports {
		if p.Holds(port) {
			holdings = append(holdings, port.Holding)
		}
	}
	return holdings
}

// Summarize returns the pod's summary, or nil if it neither holds nor requests a port. It warns of a record that cannot be trusted.
func (r *Reader) Summarize(pod *v1.Pod) *Pod {
	p, err := r.summarize(pod)
	if err != nil {
		r.console.Warnf("pod %s/%s: %v", pod.Namespace, pod.Name, err)
	}
	return p
}

func (r *Reader) summarize(pod *v1.Pod) (*Pod, error) {
	if !podports.HasPorts(pod) || podports.Finished(pod) {
		return nil, nil
	}
	_, err := podports.Answers(pod)
	if errors.Is(err, podports.ErrNoRecord) {
		err = nil
	}
	p := &Pod{Namespace: r.share(pod.Namespace), Name: pod.Name, Node: r.share(pod.Spec.NodeName), UID: pod.UID, HostNetwork: pod.Spec.HostNetwork}
	if p.Ports = r.portsOf(pod); len(p.Ports) == 0 {
		return nil, err
	}
	p.Distrusted = err != nil || p.Ports[0].Source == podports.Salvaged
	if p.Ports[0].Source == podports.FromRecord {
		told := podports.AddressesOf(pod)
		p.Told = podports.Addresses{Preferred: r.share(told.Preferred), IPv4: r.share(told.IPv4), IPv6: r.share(told.IPv6)}
	}
	for _, ip := range pod.Status.HostIPs {
		p.HostIPs = append(p.HostIPs, r.share(ip.IP))
	}
	for _, ip := range pod.Status.PodIPs {
		p.PodIPs = append(p.PodIPs, ip.IP)
	}
	if p.Node == "" && (pod.Status.NominatedNodeName != "" || !podports.HasRequests(pod)) {
		p.Unbound = pod.DeepCopy() // a pointer into the list would keep the whole page in memory
	}
	switch {
	case pod.DeletionTimestamp != nil:
		p.Phase = Terminating
	case p.Node == "":
		p.Phase = Waiting
	case p.Ports[0].Source == Requested:
		p.Phase = Unassigned
	case slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue }):
		p.Phase = Ready
	default:
		p.Phase = Assigned
	}
	return p, err
}

// portsOf returns what the pod holds, after its requests if those have no answer.
func (r *Reader) portsOf(pod *v1.Pod) []Port {
	held, _ := podports.Held(pod) // Answers gives the same error
	var requested []Port
	if len(held) == 0 || held[0].Source == podports.FromHostPort {
		for key, value := range podports.RequestAnnotations(pod) {
			name := key[len(podports.RequestPrefix):]
			request, _ := podports.ParseRequest(name, value) // a bad request waits too, and explain says why
			requested = append(requested, Port{Holding: podports.Holding{Protocols: request.Protocols}, Name: name, Pool: request.Pool, Source: Requested})
		}
		slices.SortFunc(requested, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	}
	ports := slices.Concat(requested, held)
	for i, port := range ports {
		ports[i].Name, ports[i].Pool = r.share(port.Name), r.share(port.Pool)
	}
	return ports
}
