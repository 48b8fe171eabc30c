// Package plan decides what a node forwards. It touches
// neither the kernel nor the API server.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/text"
)

// Node is all that a decision rests on.
type Node struct {
	// Addresses are the node's own.
	Addresses []netip.Addr
	// Pods are the pods bound to the node, in any order.
	Pods []*v1.Pod
	// Lost has the pods whose status may be that of a sandbox which has gone.
	Lost LostSandboxes
	// OptedIn reports whether a namespace allows forwarding.
	OptedIn   func(namespace string) bool
	Listeners Listeners
	// NodePorts belong to Services, which hold them without a socket.
	NodePorts portset.Set
	// Services are all of the cluster's, in any order.
	Services []*v1.Service
	// InEffect is set when the plan cannot be applied, and reports whether the kernel
	// has a forward already. A pod that needs any other is told that forwarding failed.
	InEffect func(Forward) bool
	Sources  SourcesState
	// Mode counts as Direct if it is empty.
	Mode  forwarding.Mode
	Paths Paths
}

// SourcesState says whether the symmetric ports are translated.
type SourcesState int

// The states.
const (
	SourcesWorking SourcesState = iota
	// SourcesPending gives no verdict on a pod that would otherwise count as forwarded, so that its gate stays as it is.
	SourcesPending
	// SourcesFailing tells each pod with a symmetric port that forwarding failed.
	SourcesFailing
)

// Plan is what the node should forward, and what to tell its pods.
type Plan struct {
	Forwards  Forwards
	Sandboxes Sandboxes
	// Masqueraded has the addresses whose forwards hide the client's.
	Masqueraded sets.Set[netip.Addr]
	// ModeInEffect is what to tell the node. It is empty if there is nothing new to tell.
	ModeInEffect forwarding.Mode
	// Symmetric lacks its PodNetworks, which the caller adds if it has any forwards.
	Symmetric Translation
	// Exceptions are where a forwarded port belongs to a Service, and must be left alone.
	Exceptions []ServicePort
	// Verdicts has every pod that has not finished, except under SourcesPending.
	Verdicts map[types.UID]Verdict
}

// Decide makes the plan. Its forwards depend on nothing that an earlier run of the agent
// remembered, so a restart changes none.
func Decide(node Node) Plan {
	d := &decision{
		Node: node, usedByServices: node.servicesOnNode(),
		Plan: Plan{Sandboxes: Sandboxes{}, Masqueraded: sets.New[netip.Addr](), Verdicts: map[types.UID]Verdict{}},
	}
	d.pathOfNode, d.unanimous = node.Paths.ofNode()
	for i, ports := range node.Listeners {
		for _, r := range ports.Ranges() {
			d.take(podports.Holding{Ports: r, Protocols: 1 << i}, byHost)
		}
	}
	for _, r := range node.NodePorts.Ranges() {
		d.take(podports.Holding{Ports: r, Protocols: podports.AllProtocols}, byNodePortRange)
	}
	d.takeNodePorts()
	for _, pod := range slices.SortedFunc(slices.Values(node.Pods), olderFirst) {
		if !podports.Finished(pod) {
			if verdict := d.admit(pod); verdict != (Verdict{}) {
				d.Verdicts[pod.UID] = verdict
			}
			for _, holding := range heldOnHost(pod) {
				d.take(holding, byPod)
			}
		}
	}
	d.Forwards, d.Symmetric.Forwards = Merge(d.Forwards), Merge(d.Symmetric.Forwards)
	d.Symmetric.Addresses = append(d.Symmetric.Addresses, node.Addresses...)
	d.Exceptions, d.ModeInEffect = d.exceptions(), d.modeInEffect()
	return d.Plan
}

// holder says who has a port. The first to take it keeps it.
type holder uint8

const (
	byNobody holder = iota
	byHost
	byNodePortRange
	byNodePort
	byPod
)

var refusals = [...]Verdict{
	byHost:          {HostListens, "a process on the node listens on it"},
	byNodePortRange: {NodePortRange, "it is in the range of NodePort Services"},
	byNodePort:      {ServiceUsesPort, "it is the node port of a Service"},
	byPod:           {Clash, "an older claim on this node holds it"},
}

type decision struct {
	Node
	Plan
	holders [podports.NumProtocols][portset.MaxPort + 1]holder
	// usedByServices are the ports that Services use on the node's own addresses.
	usedByServices []podports.Holding
	pathOfNode     Path
	unanimous      bool
}

func (d *decision) take(holding podports.Holding, by holder) {
	for i := range podports.NumProtocols {
		if holding.Protocols.Has(i) {
			for port := int(holding.Ports.First); port <= int(holding.Ports.Last); port++ {
				d.holders[i][port] = cmp.Or(d.holders[i][port], by)
			}
		}
	}
}

// admit adds the pod's forwards. A port that is refused leaves the pod's others working.
func (d *decision) admit(pod *v1.Pod) Verdict {
	ports, err := podports.Answers(pod)
	switch {
	case pod.Spec.HostNetwork:
		d.Symmetric.HostPorts = d.Symmetric.HostPorts.Union(symmetricAmong(ports))
		return NothingToForward
	case errors.Is(err, podports.ErrNoRecord) && !podports.HasRequests(pod):
		return NothingToForward
	case errors.Is(err, podports.ErrNoRecord):
		return Verdict{NotAssigned, "the scheduler has assigned no ports to this pod: check its schedulerName and nodeName"}
	case errors.Is(err, podports.ErrWrongNode):
		return Verdict{WrongNode, err.Error()}
	case errors.Is(err, podports.ErrMismatch):
		return Verdict{RecordUnreadable, err.Error()}
	case err != nil:
		return Verdict{RecordUnreadable, "the annotation " + podports.RecordKey + " cannot be read: " + text.Quote(err.Error())}
	case len(ports) == 0: // the pod is only told its group's numbers
		return NothingToForward
	case !d.OptedIn(pod.Namespace):
		return Verdict{NamespaceNotAllowed, "the namespace lacks the label " + podports.AllowForwardingLabel + "=true"}
	}
	addresses, firstForward, firstSymmetric := d.addressesOf(pod), len(d.Forwards), len(d.Symmetric.Forwards)
	var refusal Verdict
	for _, assigned := range ports {
		refusal = cmp.Or(refusal, d.forward(assigned, addresses), d.sharedWithService(assigned))
	}
	path := d.pathOf(pod, addresses)
	masquerade, reach := d.reach(pod, path, len(d.Symmetric.Forwards) > firstSymmetric)
	for _, forward := range d.Forwards[firstForward:] {
		d.Sandboxes[forward.Target.Addr()] = sandboxOf(pod)
		if masquerade {
			d.Masqueraded.Insert(forward.Target.Addr())
		}
	}
	if masquerade || path >= Bypass {
		d.Symmetric.Forwards = d.Symmetric.Forwards[:firstSymmetric]
	}
	symmetric := len(d.Symmetric.Forwards) > firstSymmetric
	if told := podports.AddressesOf(pod); symmetric {
		// A pod's annotation only ranks the node's addresses, and cannot add one.
		for address := range parseAddresses([]string{told.IPv4, told.IPv6}) {
			if slices.Contains(d.Addresses, address) && !slices.Contains(d.Symmetric.Addresses, address) {
				d.Symmetric.Addresses = append(d.Symmetric.Addresses, address)
			}
		}
	}
	switch {
	case refusal != Verdict{}:
		return refusal
	case len(addresses) == 0:
		return Verdict{NoAddress, "the pod has no address yet"}
	case d.InEffect != nil && slices.ContainsFunc(d.Forwards[firstForward:], func(f Forward) bool { return !d.InEffect(f) }),
		symmetric && d.Sources == SourcesFailing:
		return Verdict{ForwardingFailed, "the node's agent cannot write its rules: see its log"}
	case symmetric && d.Sources == SourcesPending:
		return Verdict{}
	}
	return reach
}

// sharedWithService returns a refusal if clients who send to the node's address would
// reach a Service instead. The port is still forwarded on the node's other addresses.
func (d *decision) sharedWithService(assigned podports.Assigned) Verdict {
	if i := slices.IndexFunc(d.usedByServices, assigned.Holding().Overlaps); i >= 0 {
		return Verdict{ServiceUsesPort, fmt.Sprintf("host port %s is not forwarded on one of the node's addresses: a Service uses it there", d.usedByServices[i])}
	}
	return Verdict{}
}

// forward takes those of the assigned ports that are still free, even for a pod with
// no address yet. It returns the refusal for the first port that is not free.
func (d *decision) forward(assigned podports.Assigned, addresses []netip.Addr) (refusal Verdict) {
	shift := cmp.Or(assigned.ContainerPort, assigned.Port) - assigned.Port
	end := assigned.Port + assigned.Count
	for i := range podports.NumProtocols {
		if !assigned.Protocols.Has(i) {
			continue
		}
		protocol, holders := podports.Protocols(1<<i), &d.holders[i]
		for port := assigned.Port; port < end; port++ {
			first := port
			for ; port < end && holders[port] == byNobody; port++ {
				holders[port] = byPod
			}
			if port > first {
				for _, address := range addresses {
					d.Forwards = append(d.Forwards, Forward{protocol, portset.Span(first, port-first), netip.AddrPortFrom(address, uint16(first+shift))})
					if assigned.Symmetric && protocol == podports.UDP {
						d.Symmetric.Forwards = append(d.Symmetric.Forwards, d.Forwards[len(d.Forwards)-1])
					}
				}
			}
			if port < end && refusal == (Verdict{}) {
				refusal = refusals[holders[port]]
				refusal.Message = fmt.Sprintf("host port %d/%s is not forwarded: %s", port, protocol, refusal.Message)
			}
		}
	}
	return refusal
}

// heldOnHost returns the pod's ports that work without the agent.
func heldOnHost(pod *v1.Pod) []podports.Holding {
	if pod.Spec.HostNetwork {
		held, _ := podports.Holdings(pod) // a pod with a damaged record still holds ports
		return held
	}
	return podports.Static(pod)
}

// olderFirst orders pods by when they reached the node. Those times are whole seconds.
// In a tie, a pod whose gate is already open comes first, and so keeps its ports.
func olderFirst(a, b *v1.Pod) int {
	waiting := func(pod *v1.Pod) int {
		if forwarding.Gate(pod).Status == v1.ConditionTrue {
			return 0
		}
		return 1
	}
	return cmp.Or(
		boundAt(a).Compare(boundAt(b)),
		cmp.Compare(waiting(a), waiting(b)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.UID, b.UID),
	)
}

func boundAt(pod *v1.Pod) time.Time {
	if scheduled := conditionOf(pod, v1.PodScheduled).LastTransitionTime; !scheduled.IsZero() {
		return scheduled.Time
	}
	return pod.CreationTimestamp.Time
}
