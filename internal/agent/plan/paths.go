package plan

import (
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Path is the way that a pod's replies take to a client outside the cluster. A forward
// works only if they pass netfilter, which puts the node's address and the host port back.
type Path uint8

// The paths. Among one pod's addresses, a later one outweighs an earlier one.
const (
	// Unknown is the path of a pod that has not answered. Its owner can bring that about, so it proves nothing.
	Unknown Path = iota
	// Netfilter says that a reply was seen in netfilter.
	Netfilter
	// Bypass says that a program on the pod's interface took the replies before netfilter, as Cilium's BPF host routing does, or that they were not tracked.
	// Replies to the node's own addresses do pass it, so a masquerade helps.
	Bypass
	// Blocked is Bypass for a pod whose replies to the node do not pass it either.
	Blocked
)

// String returns a name for logs and metrics.
func (p Path) String() string { return [...]string{"unknown", "netfilter", "bypass", "blocked"}[p] }

// Paths has the path that was seen for each of some pods' addresses.
type Paths map[netip.Addr]Path

// ofNode returns the path to assume for a pod that has not answered. It is Bypass only if all who have answered in a family agree.
// A Blocked pod has no say: it does not show that a masquerade works, and its owner must not be able to close another's gate.
func (p Paths) ofNode() (path Path, unanimous bool) {
	// Index 1 is IPv6.
	var through, past [2]bool
	for address, seen := range p {
		family := address.BitLen() / 128
		through[family], past[family] = through[family] || seen == Netfilter, past[family] || seen == Bypass
	}
	switch {
	case past[0] && !through[0], past[1] && !through[1]:
		return Bypass, true
	case through[0] || through[1]:
		return Netfilter, !past[0] && !past[1]
	}
	return Unknown, false
}

// Probe is a TCP SYN that the node sends to a pod in a client's name.
type Probe struct {
	Pod    netip.AddrPort
	Client netip.Addr
}

// Probes come from addresses that no real client has: the dummy address of RFC 7600, and one from the discard prefix of RFC 6666.
var dummy4, dummy6 = netip.MustParseAddr("192.0.0.8"), netip.MustParseAddr("100::1")

// DummyClient returns the source of the probes to an address.
func DummyClient(pod netip.Addr) netip.Addr {
	if pod.Is6() {
		return dummy6
	}
	return dummy4
}

// Target says where at an address to send a probe, and names the sandbox that has the address.
type Target struct {
	Port    uint16
	Sandbox string
}

// Targets has an entry for each address to probe.
type Targets map[netip.Addr]Target

// Targets returns the addresses that forwards lead to. Each has a forwarded TCP port if there is one,
// since a NetworkPolicy most likely admits that. A closed port serves as well, because the pod's kernel refuses the probe.
func (p Plan) Targets() Targets {
	targets := Targets{}
	for _, forward := range p.Forwards {
		address := forward.Target.Addr()
		if _, have := targets[address]; !have || forward.Protocol == podports.TCP {
			targets[address] = Target{forward.Target.Port(), p.Sandboxes[address]}
		}
	}
	return targets
}

// Bystanders returns the addresses of some pods that have no forward. They can show the node's path when no other pod does.
func (n Node) Bystanders(decided Plan) Targets {
	const discardPort, enough = 9, 32
	targets := Targets{}
	for _, pod := range slices.SortedFunc(slices.Values(n.Pods), olderFirst) {
		for _, address := range n.addressesOf(pod) {
			if len(targets) < enough && decided.Sandboxes[address] == "" && !pod.Spec.HostNetwork && !podports.Finished(pod) {
				targets[address] = Target{discardPort, sandboxOf(pod)}
			}
		}
	}
	return targets
}

var (
	direct      = Verdict{Forwarded, "the node forwards every assigned port"}
	masqueraded = Verdict{Masqueraded, "the node forwards every assigned port and masquerades, so the pod sees an address of the node in place of each client's"}
	unverified  = Verdict{PathUnverified, "no pod on the node has answered the agent's probe, so the agent cannot tell whether clients would get answers: " +
		"let the pod receive TCP from " + dummy4.String() + " or " + dummy6.String() + ", or set the chart's agent.mode to direct or masquerade"}
	otherNetwork = Verdict{PathUnverified, "the pod has not answered the agent's probe, and may be replying by one of its other networks: keep its default route on the pod network, " +
		"and let it receive TCP from " + dummy4.String() + " or " + dummy6.String()}
	besideBlocked = Verdict{PathUnverified, "the pod has not answered the agent's probe, and no mode can forward to those pods on the node that have: " +
		"let it receive TCP from " + dummy4.String() + " or " + dummy6.String() + ", or use hostNetwork"}
	bypassed = Verdict{RepliesBypassNode, "the network plugin sends the pod's replies past the node's netfilter, so clients get no answer: set the chart's agent.mode to auto"}
	blocked  = Verdict{RepliesBypassNode, "the pod's replies bypass the node's connection tracking, even those to the node itself, so no mode can forward to it: use hostNetwork"}

	symmetricBypassed = Verdict{SymmetricUnavailable, "symmetric cannot work here, because the network plugin sends the pod's packets past the node's netfilter, " +
		"and the node has to masquerade: use hostNetwork, or drop symmetric"}
	symmetricMasqueraded = Verdict{SymmetricUnavailable, "symmetric cannot work while the chart's agent.mode is masquerade, " +
		"which hides the peers' addresses from the pod: set it to auto, use hostNetwork, or drop symmetric"}
)

// pathOf lets a pod's own answer decide, so that no other pod can change how one that answers is forwarded.
func (d *decision) pathOf(pod *v1.Pod, addresses []netip.Addr) (path Path) {
	for _, address := range addresses {
		path = max(path, d.Paths[address])
	}
	switch gate := forwarding.Gate(pod); {
	case path != Unknown:
		return path
	case hasOtherNetworks(pod) && gate.Status != v1.ConditionTrue && d.Mode == forwarding.Auto:
		return Unknown
	case d.unanimous:
		return d.pathOfNode
	// Where the other pods are silent too, or disagree, what was found earlier still holds.
	case gate.Status == v1.ConditionTrue && Reason(gate.Reason) == Masqueraded && d.Mode == forwarding.Auto:
		return Bypass
	case gate.Status == v1.ConditionTrue:
		return Netfilter
	}
	return d.pathOfNode
}

// hasOtherNetworks reports whether the pod asks Multus for more interfaces. Its neighbours then say nothing of its own path.
func hasOtherNetworks(pod *v1.Pod) bool { return pod.Annotations["k8s.v1.cni.cncf.io/networks"] != "" }

// reach returns whether the forwards to a pod masquerade, and its verdict if nothing else is amiss.
func (d *decision) reach(pod *v1.Pod, path Path, symmetric bool) (masquerade bool, _ Verdict) {
	masquerade = d.Mode == forwarding.Masquerade || d.Mode == forwarding.Auto && path >= Bypass
	switch {
	case path == Blocked:
		return masquerade, blocked
	case symmetric && path == Bypass:
		return masquerade, symmetricBypassed
	case symmetric && masquerade:
		return true, symmetricMasqueraded
	case masquerade:
		return true, masqueraded
	case path == Bypass:
		return false, bypassed
	case path == Unknown && d.Mode == forwarding.Auto && hasOtherNetworks(pod):
		return false, otherNetwork
	case path == Unknown && d.Mode == forwarding.Auto && slices.Contains(slices.Collect(maps.Values(d.Paths)), Blocked):
		return false, besideBlocked
	case path == Unknown && d.Mode == forwarding.Auto:
		return false, unverified
	}
	return false, direct
}

// modeInEffect is empty while there is nothing to go by.
func (d *decision) modeInEffect() forwarding.Mode {
	switch {
	case d.Mode != forwarding.Auto:
		return d.Mode
	case len(d.Masqueraded) > 0:
		return forwarding.Masquerade
	case d.pathOfNode == Netfilter:
		return forwarding.Direct
	}
	return ""
}
