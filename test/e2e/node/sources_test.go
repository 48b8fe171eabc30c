//go:build e2e && linux

package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"hostports.dev/scheduler/internal/agent/kernel"
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

func (p *peer) listenUDP(t *testing.T, family, port int) (conn *net.UDPConn) {
	t.Helper()
	p.do(t, func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(p.addresses[family], uint16(port))))
		return err
	})
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// seenAt sends one packet, and returns where the receiver says that it came from.
func seenAt(t *testing.T, sender, receiver *net.UDPConn) netip.AddrPort {
	t.Helper()
	_, err := sender.WriteTo([]byte("?"), receiver.LocalAddr())
	testenv.Must(t, errors.Join(err, receiver.SetDeadline(time.Now().Add(echo.Timeout))))
	_, from, err := receiver.ReadFromUDPAddrPort(make([]byte, 1))
	testenv.Must(t, err)
	return from
}

func TestSymmetricPorts(t *testing.T) {
	for family, name := range []string{"IPv4", "IPv6"} {
		t.Run(name, func(t *testing.T) {
			newNode(t)
			pod, other, outside := newPeer(t, "pod"), newPeer(t, "other"), newPeer(t, "outside")
			nft(t, fmt.Sprintf("table inet plugin { chain out { type nat hook postrouting priority 100; oifname peer%d masquerade; }; }", links))
			var networks []netip.Prefix
			for _, p := range []*peer{pod, other} {
				networks = append(networks, netip.PrefixFrom(p.addresses[family], []int{24, 32}[family]).Masked()) // the two are adjacent
			}
			symmetric := plan.Forwards{{Protocol: podports.UDP, Ports: portset.Span(20000, 3000), Target: netip.AddrPortFrom(pod.addresses[family], 7000)}}
			sources := &kernel.Sources{}
			translate := func(forwards plan.Forwards, wantRepair bool) {
				t.Helper()
				repaired, _, err := sources.Translate(plan.Translation{
					Forwards: forwards, PodNetworks: networks, Addresses: []netip.Addr{netip.MustParseAddr("203.0.113.1"), outside.gateways[family]},
				}, true)
				if testenv.Must(t, err); repaired != wantRepair {
					t.Errorf("repaired is %t", repaired)
				}
			}
			first, last, impostor := pod.listenUDP(t, family, 7000), pod.listenUDP(t, family, 9999), other.listenUDP(t, family, 20001)
			receiver, neighbour := outside.listenUDP(t, family, 1000), other.listenUDP(t, family, 1000)
			expect := func(sender *net.UDPConn, port uint16) {
				t.Helper()
				if got, want := seenAt(t, sender, receiver), netip.AddrPortFrom(outside.gateways[family], port); got != want {
					t.Fatalf("%s is seen at %s, want %s\n%s", sender.LocalAddr(), got, want, nft(t, "list chain inet hostports-symmetric postrouting"))
				}
			}

			// These two flows begin before the table, and must not outlast it.
			expect(first, 7000)
			expect(impostor, 20001)
			translate(symmetric, false)
			expect(first, 20000)
			expect(last, 22999)
			if got := seenAt(t, impostor, receiver).Port(); got < 32768 {
				t.Errorf("another pod is seen at port %d", got)
			}
			if got := seenAt(t, first, neighbour); got.String() != first.LocalAddr().String() {
				t.Errorf("a pod sees %s, want %s", got, first.LocalAddr())
			}

			translate(symmetric, false)
			for _, damage := range []string{"delete table inet hostports-symmetric", "flush chain inet hostports-symmetric postrouting", "flush map inet hostports-symmetric sources" + name[3:]} {
				nft(t, damage)
				translate(symmetric, true)
				receiver = outside.listenUDP(t, family, 0)
				expect(first, 20000)
			}
			if _, _, err := sources.Translate(plan.Translation{Forwards: symmetric, Addresses: []netip.Addr{netip.MustParseAddr("203.0.113.1")}}, false); !errors.Is(err, plan.ErrNoSourceAddress) {
				t.Errorf("without an address of the node's own, the error is %v", err)
			}
			translate(symmetric, false)
			translate(nil, false)
			if tables := nft(t, "list tables"); strings.Contains(tables, "hostports-symmetric") {
				t.Errorf("the table stays without a symmetric port:\n%s", tables)
			}
		})
	}
}
