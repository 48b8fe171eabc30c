package cluster

import (
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/kube/forwarding"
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
	// Outdated stands for the pod of a stale EndpointSlice.
	Outdated Phase = "Stale"
)

// Sources of the ports that a pod does not hold.
const (
	// Requested marks a request that the scheduler has not answered, and so has no numbers.
	Requested podports.Source = "requested"
	// Told marks a group's number that only the group's leader holds.
	Told podports.Source = "told"
)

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
	// Member is set if the pod shares a number with a group.
	Member *Member
	// Obstacle is set while the pod waits for our scheduler, or its ports are known not to be forwarded.
	Obstacle *Obstacle
}

// Member is a pod's place in its groups.
type Member struct {
	// Index is the one that its Job or StatefulSet has given it, if any.
	Index string
	// Numbers has an entry for each request with the option group. Its Port is 0 while the pod waits.
	Numbers []podports.Assigned
}

// Numbers returns those that the pod shares with its groups. A nil pod has none.
func (p *Pod) Numbers() []podports.Assigned {
	if p == nil || p.Member == nil {
		return nil
	}
	return p.Member.Numbers
}

// GroupOf returns the group whose number a port is, or "".
func (p *Pod) GroupOf(port Port) string {
	for _, number := range p.Numbers() {
		if number.Name == port.Name && port.Source != podports.FromHostPort {
			return number.Group
		}
	}
	return ""
}

// Obstacle is the condition that holds a pod up.
type Obstacle struct {
	// Created is when the pod was.
	Created time.Time
	// Reason and Message are empty if no scheduler has tried the pod.
	Reason, Message string
}

// String returns NAMESPACE/NAME.
func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

// Holds reports whether the pod keeps one of its ports from others, rather than only requesting it or being told it.
func (p *Pod) Holds(port Port) bool {
	return p.Node != "" && port.Source != Requested && port.Source != Told
}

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
	p.Member = r.memberOf(pod)
	if p.Ports = r.portsOf(pod, p.Numbers()); len(p.Ports) == 0 {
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
	p.Obstacle = r.obstacleOf(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		p.Phase = Terminating
	case p.Node == "":
		p.Phase = Waiting
	case p.Ports[0].Source == Requested:
		p.Phase = Unassigned
	case podports.IsReady(pod):
		p.Phase = Ready
	default:
		p.Phase = Assigned
	}
	return p, err
}

func conditionOf(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

func (r *Reader) obstacleOf(pod *v1.Pod) *Obstacle {
	isOurs := podports.HasRequests(pod) || pod.Annotations[podports.HandedOverKey] != ""
	if !isOurs || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	condition := conditionOf(pod, v1.PodScheduled)
	if pod.Spec.NodeName != "" {
		if condition = forwarding.Gate(pod); condition.Status != v1.ConditionFalse {
			return nil
		}
	}
	return &Obstacle{Created: pod.CreationTimestamp.Time, Reason: r.share(condition.Reason), Message: r.share(condition.Message)}
}

func (r *Reader) memberOf(pod *v1.Pod) *Member {
	numbers := podports.SharedPorts(pod)
	if pod.Spec.NodeName == "" && podports.AsksForGroup(pod) {
		requests, _ := podports.Requests(pod) // a pod with a bad request joins no group
		for _, request := range requests {
			if request.Shared {
				numbers = append(numbers, request.Assign(0))
			}
		}
	}
	if len(numbers) == 0 {
		return nil
	}
	for i := range numbers {
		numbers[i].Group = r.share(numbers[i].Group)
	}
	index, _ := podports.Index(pod)
	return &Member{Index: index, Numbers: numbers}
}

// portsOf returns the pod's requests if those have no answer, then what it holds, and last what it is told.
func (r *Reader) portsOf(pod *v1.Pod, numbers []podports.Assigned) []Port {
	held, _ := podports.Held(pod) // Answers gives the same error
	damaged := len(held) > 0 && held[0].Source == podports.Salvaged
	var requested, told []Port
	for _, number := range numbers {
		if number.Told && !damaged { // nobody can be sure what a pod with a damaged record does not hold
			told = append(told, Port{Holding: number.Holding(), Name: number.Name, Pool: number.Pool, Source: Told})
		}
	}
	if len(held) == 0 || held[0].Source == podports.FromHostPort {
		for key, value := range podports.RequestAnnotations(pod) {
			name := key[len(podports.RequestPrefix):]
			request, _ := podports.ParseRequest(name, value) // a bad request waits too, and explain says why
			if !slices.ContainsFunc(told, func(port Port) bool { return port.Name == name }) {
				requested = append(requested, Port{Holding: podports.Holding{Protocols: request.Protocols}, Name: name, Pool: request.Pool, Source: Requested})
			}
		}
		slices.SortFunc(requested, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	}
	ports := slices.Concat(requested, held, told)
	for i, port := range ports {
		ports[i].Name, ports[i].Pool = r.share(port.Name), r.share(port.Pool)
	}
	return ports
}
