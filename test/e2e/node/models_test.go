//go:build e2e && linux

package node

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"hostports.dev/scheduler/test/testenv"
)

// These are models of what network plugins do to a packet. No plugin runs here.

// network is a node with a default route through an outside client, and a way to attach pods.
type network struct {
	client *peer
	attach func(name string) *peer
}

func newNetwork(t *testing.T) *network {
	t.Helper()
	newNode(t)
	n := &network{client: newPeer(t, "client"), attach: func(name string) *peer { return newPeer(t, name) }}
	for _, gateway := range n.client.addresses {
		run(t, fmt.Sprintf("route replace %s via %s", netip.PrefixFrom(gateway, 0).Masked(), gateway), "ip", "-batch", "-")
	}
	// The client is also a router, which sends back whatever is not its own.
	n.client.do(t, enableForwarding)
	t.Cleanup(func() { run(t, "", "ip", "link", "delete", n.client.link) })
	return n
}

func subnetOf(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address, min(64, address.BitLen()-8)).Masked()
}

// likeFlannel puts the pods on a bridge, and gives what they send to the outside a random port.
func (n *network) likeFlannel(t *testing.T) {
	t.Helper()
	last := newSubnet()
	bridge := fmt.Sprint("bridge", links)
	run(t, fmt.Sprintf("link add %s address 02:00:00:00:00:01 type bridge mcast_snooping 0\n", bridge)+configure(bridge, last.gateways, "fe80::1"), "ip", "-batch", "-")
	for i, family := range []string{"ip", "ip6"} {
		nft(t, fmt.Sprintf(`table %[1]s flannel { chain out { type nat hook postrouting priority srcnat
			%[1]s saddr %[2]s %[1]s daddr %[2]s return
			%[1]s saddr %[2]s masquerade fully-random
		}; }`, family, subnetOf(last.gateways[i])))
	}
	n.attach = func(name string) *peer {
		links++
		last = &peer{name: name, gateways: last.gateways, addresses: [2]netip.Addr{last.addresses[0].Next(), last.addresses[1].Next()}}
		last.plugIn(t, bridge)
		return last
	}
}

// likeCalico routes to each pod's interface, checks the reverse path strictly, uses the mark's high bits,
// lets only one port through to a pod, and masquerades what leaves the node.
func (n *network) likeCalico(t *testing.T) {
	t.Helper()
	nft(t, fmt.Sprintf(`table inet calico {
		set pods { type ifname; }
		chain raw { type filter hook prerouting priority raw
			meta mark set meta mark | 0x40000
			iifname @pods meta l4proto { tcp, udp } fib saddr . iif oif missing drop
		}
		chain policy_ { type filter hook forward priority filter; policy drop
			ct state established,related accept
			iifname @pods accept
			th dport %d accept
		}
		chain out { type nat hook postrouting priority srcnat; iifname @pods oifname != @pods masquerade fully-random; }
	}`, podPort))
	n.attach = func(name string) *peer {
		pod := newPeer(t, name)
		nft(t, fmt.Sprintf("add element inet calico pods { %s }", pod.link))
		for _, address := range pod.addresses {
			run(t, fmt.Sprintf("route add blackhole %s metric 2000", subnetOf(address)), "ip", "-batch", "-")
		}
		return pod
	}
}

// likeOVN masquerades all that the node sends to a pod.
func (n *network) likeOVN(t *testing.T) {
	t.Helper()
	nft(t, fmt.Sprintf("table inet ovn { chain out { type nat hook postrouting priority srcnat; oifname != { lo, %s } masquerade; }; }", n.client.link))
}

// likeCilium sends all that a pod does not address to the node straight to the uplink.
func (n *network) likeCilium(t *testing.T) {
	n.attach = func(name string) *peer {
		pod := newPeer(t, name)
		n.redirect(t, pod, false, pod.gateways)
		return pod
	}
}

// untrack turns connection tracking off for a pod's packets, as Cilium's installNoConntrackIptablesRules does.
func untrack(t *testing.T, pod *peer) {
	t.Helper()
	for i, family := range []string{"ip", "ip6"} {
		for _, hook := range []string{"prerouting", "output"} {
			nft(t, fmt.Sprintf("table %[1]s cilium { chain %[2]s { type filter hook %[2]s priority raw; %[1]s saddr %[3]s notrack; %[1]s daddr %[3]s notrack; }; }", family, hook, pod.addresses[i]))
		}
	}
}

// redirect attaches a tcx program to the node's end of the pod's interface. It hands TCP and UDP to the uplink with
// bpf_redirect_neigh, past netfilter: either only the packets to these addresses, or all others.
func (n *network) redirect(t *testing.T, pod *peer, only bool, addresses [2]netip.Addr) (detach func()) {
	t.Helper()
	uplink, err := net.InterfaceByName(n.client.link)
	testenv.Must(t, err)
	veth, err := net.InterfaceByName(pod.link)
	testenv.Must(t, err)
	same, different := "pass", "redirect"
	if only {
		same, different = different, same
	}
	// The offsets count from the Ethernet header. LoadAbs wants the packet in R6, and leaves its result in R0.
	const etherType, etherIPv4, etherIPv6, protocol4, destination4, protocol6, destination6, icmp6 = 12, 0x0800, 0x86dd, 23, 30, 20, 38, 58
	compare := func(offset int32, address netip.Addr) (code asm.Instructions) {
		for at, bytes := int32(0), address.AsSlice(); int(at) < len(bytes); at += 4 {
			code = append(code, asm.LoadAbs(offset+at, asm.Word), asm.JNE.Imm32(asm.R0, int32(binary.BigEndian.Uint32(bytes[at:])), different))
		}
		return append(code, asm.Ja.Label(same))
	}
	code := asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.LoadAbs(etherType, asm.Half), asm.JEq.Imm(asm.R0, etherIPv6, "ipv6"), asm.JNE.Imm(asm.R0, etherIPv4, "pass"),
		asm.LoadAbs(protocol4, asm.Byte), asm.JEq.Imm(asm.R0, 1, "pass"), // ICMP
	}
	code = append(code, compare(destination4, addresses[0])...)
	code = append(code, asm.LoadAbs(protocol6, asm.Byte).WithSymbol("ipv6"), asm.JEq.Imm(asm.R0, icmp6, "pass"))
	code = append(code, compare(destination6, addresses[1])...)
	code = append(code,
		asm.Mov.Imm(asm.R0, 0).WithSymbol("pass"), asm.Return(),
		asm.Mov.Imm(asm.R1, int32(uplink.Index)).WithSymbol("redirect"), asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R3, 0), asm.Mov.Imm(asm.R4, 0),
		asm.FnRedirectNeigh.Call(), asm.Return(),
	)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: code, License: "Apache-2.0"})
	testenv.Must(t, err)
	attached, err := link.AttachTCX(link.TCXOptions{Interface: veth.Index, Program: program, Attach: ebpf.AttachTCXIngress})
	testenv.Must(t, err)
	testenv.Must(t, program.Close())
	detach = sync.OnceFunc(func() { testenv.Must(t, attached.Close()) })
	t.Cleanup(detach)
	return detach
}

// likeAWS gives all that leaves by the uplink the node's address and a random port, even if it is the node's own.
func (n *network) likeAWS(t *testing.T) {
	t.Helper()
	for i, family := range []string{"ip", "ip6"} {
		nft(t, fmt.Sprintf("table %s aws { chain out { type nat hook postrouting priority srcnat; oifname %s meta l4proto { tcp, udp } snat to %s fully-random; }; }", family, n.client.link, n.client.gateways[i]))
	}
}

// firewall adds an input rule inside the pod, as its owner could, or a NetworkPolicy would on the way there.
func (p *peer) firewall(t *testing.T, rule string) {
	t.Helper()
	p.do(t, func() error {
		nft(t, "table inet pod { chain in { type filter hook input priority 0; "+rule+"; }; }")
		return nil
	})
}
