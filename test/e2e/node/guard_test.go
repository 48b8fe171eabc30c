//go:build e2e && linux

package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"hostports.dev/scheduler/internal/agent/kernel"
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

// scene is a node with a forward to one pod, and an agent that does nothing unless a test calls it.
type scene struct {
	*testing.T
	agent                  *kernel.Kernel
	bridge                 string
	pod, client, neighbour *peer
}

// inEachLayout runs a test with a route to the pod's veth, as Calico has, and with a bridge, as Flannel has.
func inEachLayout(t *testing.T, test func(*scene)) {
	t.Helper()
	for _, layout := range []string{"routed", "bridged"} {
		t.Run(layout, func(t *testing.T) {
			s := &scene{T: t, agent: newNode(t), client: newPeer(t, "client"), pod: newSubnet(), neighbour: newSubnet()}
			if layout == "bridged" {
				s.bridge = fmt.Sprint("bridge", links)
				run(t, fmt.Sprintf("link add %s address 02:00:00:00:00:01 type bridge mcast_snooping 0\n", s.bridge)+configure(s.bridge, s.pod.gateways, "fe80::1"), "ip", "-batch", "-")
				s.neighbour.gateways, s.neighbour.addresses = s.pod.gateways, [2]netip.Addr{s.pod.addresses[0].Next(), s.pod.addresses[1].Next()}
			}
			// Calico has such a route for the node's block of addresses.
			for _, address := range s.pod.addresses {
				run(t, fmt.Sprintf("route add blackhole %s metric 2000", netip.PrefixFrom(address, min(64, address.BitLen()-8)).Masked()), "ip", "-batch", "-")
			}
			s.neighbour.plugIn(t, s.bridge)
			s.startPod("pod")
			applyTo(t, s.agent, "pod", to(s.pod, 1))
			s.everyoneReaches("pod")
			test(s)
		})
	}
}

// startPod gives the pod's addresses to a new sandbox.
func (s *scene) startPod(name string) {
	links++
	s.pod = &peer{name: name, addresses: s.pod.addresses, gateways: s.pod.gateways}
	s.pod.plugIn(s, s.bridge)
	s.pod.serve(s, podPort)
	// A network plugin would announce the new hardware address.
	run(s, "", "ip", "neighbour", "flush", "all")
	s.neighbour.do(s, func() error {
		run(s, "", "ip", "neighbour", "flush", "all")
		return nil
	})
}

// endPod does what a network plugin does when a sandbox is deleted.
func (s *scene) endPod() { run(s, "", "ip", "link", "delete", s.pod.link) }

// eachWay calls f for a client outside, another pod and the node, in each family and protocol.
func (s *scene) eachWay(f func(from *peer, network string, address netip.Addr)) {
	for _, from := range []*peer{s.client, s.neighbour, nil} {
		for _, address := range s.client.gateways {
			for _, network := range []string{"tcp", "udp"} {
				f(from, network, address)
			}
		}
	}
}

func (s *scene) everyoneReaches(server string) (conns []net.Conn) {
	s.Helper()
	s.eachWay(func(from *peer, network string, address netip.Addr) {
		conns = append(conns, from.dial(s, network, address, hostPort))
	})
	expect(s.T, server, conns...)
	return conns
}

// ask returns who answers a new connection, if anybody does.
func (s *scene) ask(from *peer, network string, address netip.Addr, timeout time.Duration) string {
	var conn net.Conn
	from.do(s, func() error {
		conn, _ = net.DialTimeout(network, netip.AddrPortFrom(address, hostPort).String(), timeout)
		return nil
	})
	if conn == nil {
		return ""
	}
	answer, _ := echo.AskOn(conn, timeout)
	testenv.Must(s, conn.Close())
	return answer.Server
}

// forget lets the next client be the first that finds the pod gone.
func (s *scene) forget() { nft(s, "flush set inet hostports ended") }

const brief = 50 * time.Millisecond

func TestNextOwnerOfTheAddressGetsNoPacket(t *testing.T) {
	inEachLayout(t, func(s *scene) {
		underWay := s.everyoneReaches("pod")
		s.endPod()
		s.startPod("next")
		// Raw sockets also see what the pod would only refuse.
		var taps []*net.IPConn
		for _, network := range []string{"ip4:tcp", "ip4:udp", "ip6:tcp", "ip6:udp"} {
			s.pod.do(s, func() error {
				tap, err := net.ListenIP(network, nil)
				taps = append(taps, tap)
				return err
			})
		}
		for _, conn := range underWay {
			_, _ = echo.AskOn(conn, brief)
		}
		s.eachWay(func(from *peer, network string, address netip.Addr) {
			s.forget()
			s.ask(from, network, address, brief)
		})
		for _, tap := range taps {
			testenv.Must(s, tap.SetDeadline(time.Now().Add(brief)))
			if _, from, err := tap.ReadFromIP(make([]byte, 1500)); !errors.Is(err, os.ErrDeadlineExceeded) {
				s.Errorf("the next owner got a packet from %s (%v)", from, err)
			}
			testenv.Must(s, tap.Close())
		}

		// Its own traffic arrives, directly and through a Service.
		for i, family := range []string{"ip", "ip6"} {
			nft(s, fmt.Sprintf("table %s proxy { chain in { type nat hook prerouting priority dstnat; tcp dport 80 dnat to %s; }; }", family, netip.AddrPortFrom(s.pod.addresses[i], podPort)))
			expect(s.T, "next", s.client.dial(s, "tcp", s.client.gateways[i], 80))
		}
		s.eachWay(func(from *peer, network string, address netip.Addr) {
			own := s.pod.addresses[0]
			if address.Is6() {
				own = s.pod.addresses[1]
			}
			expect(s.T, "next", from.dial(s, network, own, podPort))
		})
	})
}

func TestHostNetworkPodGetsTheNumber(t *testing.T) {
	inEachLayout(t, func(s *scene) {
		s.endPod()
		(*peer)(nil).serve(s, hostPort)
		s.eachWay(func(from *peer, network string, address netip.Addr) {
			s.forget()
			s.ask(from, network, address, brief) // the first packet is lost
			if got := s.ask(from, network, address, echo.Timeout); got != "node" {
				s.Errorf("%s to %s from %+v reaches %q", network, address, from, got)
			}
		})
	})
}

func TestGuardFollowsOnlyANewSandbox(t *testing.T) {
	inEachLayout(t, func(s *scene) {
		s.endPod()
		s.startPod("next")
		// This agent is cut off from the API server, and still believes in the first pod.
		_, err := s.agent.Audit()
		testenv.Must(s, err)
		applyTo(s, s.agent, "pod", to(s.pod, 1))
		stream := flows(s.T, s.client)
		for _, conn := range stream {
			if answer, _ := echo.AskOn(conn, brief); answer.Server != "" {
				s.Errorf("%s reaches %s", conn.RemoteAddr(), answer.Server)
			}
		}
		expect(s.T, "", stream...)

		applyTo(s, s.agent, "next", to(s.pod, 1))
		expect(s.T, "next", stream...)
		s.everyoneReaches("next")
	})
}

func guardRouting(t testing.TB) (text string) {
	t.Helper()
	for _, family := range []string{"-4", "-6"} {
		for line := range strings.Lines(run(t, "", "ip", family, "rule") + run(t, "", "ip", family, "route", "show", "table", "all")) {
			if strings.Contains(line, " 26736") {
				text += line
			}
		}
	}
	return text
}

// systemd-networkd deletes the rules and routes that it does not know when it restarts.
func TestLivePodOutlastsTheGuardsRouting(t *testing.T) {
	inEachLayout(t, func(s *scene) {
		want := guardRouting(s)
		for _, damage := range []string{"rule delete priority 5", "route flush table 26736"} {
			for _, family := range []string{"-4", "-6"} {
				run(s, damage, "ip", family, "-batch", "-")
			}
			s.everyoneReaches("pod")
			_, err := s.agent.Audit()
			testenv.Must(s, err)
			applyTo(s, s.agent, "pod", to(s.pod, 1))
			if got := guardRouting(s); got != want {
				s.Errorf("after %q the agent made\n%swant\n%s", damage, got, want)
			}
		}
	})
}

func TestGuardLeavesTheMarkAsItWas(t *testing.T) {
	for _, mark := range []string{"0", "0xffff4000", "0x539"} {
		inEachLayout(t, func(s *scene) {
			nft(s, fmt.Sprintf(`table inet plugin {
				chain in { type filter hook prerouting priority mangle; th dport %[1]d meta mark set %[3]s; }
				chain local { type route hook output priority mangle; th dport %[1]d meta mark set %[3]s; }
				chain out { type filter hook postrouting priority 0; th dport %[2]d meta mark != %[3]s drop; }
			}`, hostPort, podPort, mark))
			s.everyoneReaches("pod")
			// This port is not forwarded.
			(*peer)(nil).serve(s, podPort)
			nft(s, fmt.Sprintf("add rule inet plugin local th dport %d meta mark set %s", podPort, mark))
			expect(s.T, "node", (*peer)(nil).dial(s, "udp", s.client.gateways[0], podPort))
		})
	}
}

func TestUnguardedAddressesStillForward(t *testing.T) {
	inEachLayout(t, func(s *scene) {
		sandboxes := plan.Sandboxes{s.pod.addresses[0]: "pod", s.pod.addresses[1]: "pod", netip.MustParseAddr("192.0.2.7"): "no interface has this"}
		want := 1
		if s.bridge != "" {
			testenv.Must(s, os.WriteFile("/proc/sys/net/ipv6/conf/"+s.pod.link+"/disable_ipv6", []byte("1"), 0))
			want++
		}
		if unguarded, err := s.agent.Guard(sandboxes); unguarded != want || err != nil {
			s.Errorf("Guard() = %d, %v; want %d", unguarded, err, want)
		}
		s.everyoneReaches("pod")
	})
}
