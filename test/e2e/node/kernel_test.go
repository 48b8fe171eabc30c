//go:build e2e && linux

package node

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hostports.dev/scheduler/internal/agent/kernel"
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

const hostPort, podPort = 20000, 7777

// to forwards count ports from hostPort in both families: in the protocols given, or else in all.
func to(pod *peer, count int, protocols ...podports.Protocols) plan.Forwards {
	if protocols == nil {
		protocols = []podports.Protocols{podports.TCP, podports.UDP, podports.SCTP}
	}
	var forwards []plan.Forward
	for _, address := range pod.addresses {
		for _, protocol := range protocols {
			forwards = append(forwards, plan.Forward{Protocol: protocol, Ports: portset.Span(hostPort, count), Target: netip.AddrPortFrom(address, podPort)})
		}
	}
	return plan.Merge(forwards)
}

// apply makes a pass in which no address changes its sandbox. It returns the number of flows that it deleted.
func apply(t testing.TB, k *kernel.Kernel, forwards plan.Forwards, except ...plan.ServicePort) int {
	t.Helper()
	return applyTo(t, k, "sandbox", forwards, except...)
}

func applyTo(t testing.TB, k *kernel.Kernel, sandbox string, forwards plan.Forwards, except ...plan.ServicePort) int {
	t.Helper()
	testenv.Must(t, k.Forward(forwards, except...))
	sandboxes := plan.Sandboxes{}
	for _, forward := range forwards {
		sandboxes[forward.Target.Addr()] = sandbox
	}
	_, err := k.Guard(sandboxes)
	testenv.Must(t, err)
	deleted, err := k.DeleteStaleFlows()
	testenv.Must(t, err)
	return deleted
}

func newPod(t testing.TB, name string) *peer {
	t.Helper()
	pod := newPeer(t, name)
	pod.serve(t, podPort)
	return pod
}

// expect asks once on each connection. The server "" is the node's refusal.
func expect(t *testing.T, server string, conns ...net.Conn) {
	t.Helper()
	for _, conn := range conns {
		answer, err := echo.AskOn(conn, echo.Timeout)
		if answer.Server != server || server == "" && !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("%s %s: got %+v, %v; want the server %q", conn.RemoteAddr().Network(), conn.RemoteAddr(), answer, err, server)
		}
	}
}

// flows opens a UDP flow to the node in each family.
func flows(t *testing.T, client *peer) []net.Conn {
	t.Helper()
	return []net.Conn{client.dial(t, "udp", client.gateways[0], hostPort), client.dial(t, "udp", client.gateways[1], hostPort)}
}

func TestEverySourceReachesThePod(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
	apply(t, k, to(pod, 1))
	for from, seenAs := range map[*peer][2]netip.Addr{client: client.addresses, nil: client.gateways, pod: pod.gateways} {
		for family, address := range client.gateways {
			for _, network := range []string{"tcp", "udp"} {
				got, err := echo.AskOn(from.dial(t, network, address, hostPort), echo.Timeout)
				if want := (echo.Answer{Server: "pod", Port: podPort, Client: seenAs[family]}); got != want {
					t.Errorf("%s to %s: got %+v, %v; want %+v", network, address, got, err, want)
				}
			}
		}
	}
}

func TestOtherDestinationsAreLeftAlone(t *testing.T) {
	k, client, pod, other := newNode(t), newPeer(t, "client"), newPod(t, "pod"), newPeer(t, "other")
	other.serve(t, hostPort)
	(*peer)(nil).serve(t, hostPort)
	routed := []net.Conn{client.dial(t, "udp", other.addresses[0], hostPort), client.dial(t, "udp", other.addresses[1], hostPort)}
	expect(t, "other", routed...)
	if deleted := apply(t, k, to(pod, 1)); deleted != 0 {
		t.Errorf("%d flows that only pass through the node were deleted", deleted)
	}
	for family, loopback := range []string{"127.0.0.1", "::1"} {
		expect(t, "other", client.dial(t, "tcp", other.addresses[family], hostPort))
		expect(t, "node", (*peer)(nil).dial(t, "tcp", netip.MustParseAddr(loopback), hostPort))
	}
}

// Raw sockets carry the first packet of an association, so the kernel needs no SCTP sockets.
func TestSCTP(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPeer(t, "pod")
	apply(t, k, to(pod, 1))
	packet := []byte{
		0x30, 0x39, hostPort >> 8, hostPort & 0xff, 0, 0, 0, 0, 0, 0, 0, 0, // ports, tag, checksum
		1, 0, 0, 20, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, // INIT
	}
	binary.LittleEndian.PutUint32(packet[8:], crc32.Checksum(packet, crc32.MakeTable(crc32.Castagnoli)))
	for family, network := range []string{"ip4:132", "ip6:132"} {
		var in *net.IPConn
		pod.do(t, func() (err error) {
			in, err = net.ListenIP(network, nil)
			return err
		})
		client.do(t, func() error {
			out, err := net.Dial(network, client.gateways[family].String())
			if err != nil {
				return err
			}
			_, err = out.Write(packet)
			return errors.Join(err, out.Close())
		})
		got := make([]byte, 128)
		testenv.Must(t, in.SetDeadline(time.Now().Add(echo.Timeout)))
		_, from, err := in.ReadFromIP(got)
		testenv.Must(t, errors.Join(err, in.Close()))
		if port := binary.BigEndian.Uint16(got[2:]); port != podPort || from.String() != client.addresses[family].String() {
			t.Errorf("the pod got a packet from %s for port %d", from, port)
		}
	}
}

func TestUDPFlowFollowsThePort(t *testing.T) {
	k, client, first, second := newNode(t), newPeer(t, "client"), newPod(t, "first"), newPod(t, "second")
	stream := flows(t, client)
	apply(t, k, nil)
	expect(t, "", stream...)
	apply(t, k, to(first, 1))
	expect(t, "first", stream...)
	apply(t, k, to(second, 1))
	expect(t, "second", stream...)
	// The old pod still listens, so it would answer any packet sent to its address.
	apply(t, k, nil)
	expect(t, "", stream...)
}

// openFrom has a pod send first, as a media server does. The node masquerades that as from the host port.
func openFrom(t *testing.T, pod, client *peer) net.Conn {
	nft(t, fmt.Sprintf("table ip cni { chain out { type nat hook postrouting priority srcnat; udp sport %d masquerade to :%d; }; }", podPort, hostPort))
	stream := flows(t, client)[0]
	pod.do(t, func() error {
		conn, err := net.DialUDP("udp", &net.UDPAddr{Port: podPort}, stream.LocalAddr().(*net.UDPAddr))
		if err != nil {
			return err
		}
		_, err = conn.Write([]byte(`{"Server": "first"}`))
		return errors.Join(err, conn.Close())
	})
	testenv.Must(t, stream.SetDeadline(time.Now().Add(echo.Timeout)))
	_, err := stream.Read(make([]byte, 64))
	testenv.Must(t, err)
	return stream
}

func TestUDPFlowThatThePodOpened(t *testing.T) {
	k, client, first, second := newNode(t), newPeer(t, "client"), newPeer(t, "first"), newPod(t, "second")
	apply(t, k, to(first, 1))
	stream := openFrom(t, first, client)
	apply(t, k, to(second, 1))
	expect(t, "second", stream)
}

func TestAnotherPodsFlowOnAForwardedNumberStays(t *testing.T) {
	k, client, other, holder := newNode(t), newPeer(t, "client"), newPeer(t, "other"), newPod(t, "holder")
	openFrom(t, other, client)
	if added, restarted := apply(t, k, to(holder, 1)), apply(t, restartAgent(t), to(holder, 1)); added+restarted != 0 {
		t.Errorf("the new forward deleted %d flows, and the restart %d", added, restarted)
	}
}

func TestRestart(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
	apply(t, k, to(pod, 1))
	stream := flows(t, client)
	expect(t, "pod", stream...)
	before := nft(t, "list ruleset")
	if deleted := apply(t, restartAgent(t), to(pod, 1)); deleted != 0 {
		t.Errorf("the restart deleted %d flows", deleted)
	}
	if diff := cmp.Diff(before, nft(t, "list ruleset")); diff != "" {
		t.Errorf("the restart changed the ruleset:\n%s", diff)
	}

	// The pod goes while no agent runs.
	apply(t, restartAgent(t), nil)
	expect(t, "", stream...)
}

func TestRepair(t *testing.T) {
	for _, damage := range []string{
		"flush ruleset",
		"flush table inet hostports",
		"flush chain inet hostports dispatch",
		"insert rule inet hostports prerouting accept",
		"flush map inet hostports ports6",
		"flush set inet hostports hairpin4",
		"flush set inet hostports guarded6",
		"add element inet hostports masqueraded4 { 10.0.0.9 }",
		"flush chain inet hostports guard_output",
		"delete element inet hostports ports4 { udp . 20000 }",
		"add element inet hostports ports4 { tcp . 22 : 10.0.0.9 . 22 }",
		"add element inet hostports services4 { 10.0.0.9 . udp . 20000 }",
		"add table inet hostports { flags dormant; }",
		"add chain inet hostports prerouting { policy drop; }",
		"flush chain inet hostports output; delete chain inet hostports output; add chain inet hostports output { type filter hook input priority 0; }",
		"flush table inet hostports; delete map inet hostports ports4; add set inet hostports ports4 { type mark; }",
	} {
		t.Run(damage, func(t *testing.T) {
			k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
			apply(t, k, to(pod, 1))
			audit := func(want bool) {
				t.Helper()
				if changed, err := k.Audit(); changed != want || err != nil {
					t.Fatalf("Audit() = %t, %v; want %t", changed, err, want)
				}
			}
			audit(false)
			want := listTable(t)

			if damage == "flush ruleset" {
				flushRuleset(t)
			} else {
				nft(t, damage)
			}
			stream := flows(t, client)
			for _, conn := range stream {
				_, _ = echo.AskOn(conn, 50*time.Millisecond) // starts a flow that may go astray
			}
			audit(true)
			apply(t, k, to(pod, 1))
			testenv.Must(t, k.Masquerade(nil))
			if diff := cmp.Diff(want, listTable(t)); diff != "" {
				t.Errorf("the repaired table differs:\n%s", diff)
			}
			audit(false)
			expect(t, "pod", stream...)
		})
	}
}

func TestChangeAfterAFlushSucceedsOnRetry(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
	apply(t, k, to(pod, 1))
	flushRuleset(t)
	if err := k.Forward(to(pod, 2)); err == nil {
		t.Fatal("Forward reported success with no table")
	}
	apply(t, k, to(pod, 2))
	expect(t, "pod", flows(t, client)...)
}

func TestLargestBlock(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPeer(t, "pod")
	pod.serve(t, podPort+podports.MaxCount-1)
	apply(t, k, to(pod, podports.MaxCount, podports.UDP))
	last := client.dial(t, "udp", client.gateways[1], hostPort+podports.MaxCount-1)
	expect(t, "pod", last)
	// A listing can miss elements while the kernel is still resizing the map.
	testenv.Eventually(t, func() error {
		apply(t, k, to(pod, podports.MaxCount, podports.UDP))
		changed, err := k.Audit()
		if changed {
			return errors.New("the table does not read back as it was written")
		}
		return err
	})
	apply(t, k, nil)
	expect(t, "", last)
}

func TestRemove(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
	// Another NAT chain keeps translated flows working without ours.
	nft(t, "table inet other { chain nat { type nat hook prerouting priority dstnat; }; }")
	state := func() string { return nft(t, "list tables") + guardRouting(t) }
	before := state()
	apply(t, k, to(pod, 1))
	stream := flows(t, client)
	expect(t, "pod", stream...)
	for range 2 {
		testenv.Must(t, restartAgent(t).Remove())
	}
	if after := state(); after != before {
		t.Errorf("the tables are\n%swant\n%s", after, before)
	}
	expect(t, "", stream...)
}

func TestListeners(t *testing.T) {
	k, pod := newNode(t), newPod(t, "pod")
	(*peer)(nil).serve(t, 2000)
	tcp, err := net.Listen("tcp4", "127.0.0.1:2001")
	testenv.Must(t, err)
	udp, err := net.ListenPacket("udp6", "[::1]:2002")
	testenv.Must(t, err)
	// Neither the pod's sockets nor the node's connections listen.
	for _, network := range []string{"tcp", "udp"} {
		expect(t, "pod", (*peer)(nil).dial(t, network, pod.addresses[0], podPort))
	}
	listeners, err := k.Listeners()
	testenv.Must(t, errors.Join(err, tcp.Close(), udp.Close()))
	if got, want := fmt.Sprint(listeners), "[2000-2001 2000,2002 ]"; got != want {
		t.Errorf("Listeners() = %s, want %s", got, want)
	}
}

func TestEphemeral(t *testing.T) {
	k := newNode(t)
	for reserved, want := range map[string]string{"\n": "32768-60999", "80,40000-41000": "32768-39999,41001-60999"} {
		testenv.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_local_reserved_ports", []byte(reserved), 0))
		if got, err := k.Ephemeral(); got.String() != want || err != nil {
			t.Errorf("with %q reserved, Ephemeral() = %s, %v; want %s", strings.TrimSpace(reserved), got, err, want)
		}
	}
}
