//go:build e2e && linux

package node

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	testenv.Must(t, err)
	return string(data)
}

// The file is loaded and listed again, so that any version of nft spells both tables alike.
func TestNftPrintsTheTable(t *testing.T) {
	k := newNode(t)
	nft(t, testdata(t, "table.nft"))
	want := listTable(t)
	flushRuleset(t)

	apply(t, k, plan.Merge([]plan.Forward{
		{Protocol: podports.UDP, Ports: portset.Span(20000, 1), Target: netip.MustParseAddrPort("10.0.0.1:7777")},
		{Protocol: podports.SCTP, Ports: portset.Span(20001, 1), Target: netip.MustParseAddrPort("[fd00::1]:7778")},
	}), plan.ServicePort{Protocol: podports.UDP, Address: netip.MustParseAddrPort("192.0.2.1:20000")},
		plan.ServicePort{Protocol: podports.SCTP, Address: netip.MustParseAddrPort("[2001:db8::1]:20001")})
	if diff := cmp.Diff(want, listTable(t)); diff != "" {
		t.Error(diff)
	}
}

// repeatedly calls f until the returned function is called, which returns the number of calls.
func repeatedly(t *testing.T, f func() error) (finish func() int) {
	t.Helper()
	var stopped atomic.Bool
	var running sync.WaitGroup
	calls := 0
	running.Go(func() {
		for ; !stopped.Load(); calls++ {
			if err := f(); err != nil {
				t.Errorf("after %d successes: %v", calls, err)
				return
			}
		}
	})
	finish = func() int {
		stopped.Store(true)
		running.Wait()
		return calls
	}
	t.Cleanup(func() { finish() })
	return finish
}

func TestUpgradeAndRollbackLoseNoPacket(t *testing.T) {
	newNode(t)
	client, pod := newPeer(t, "client"), newPod(t, "pod")
	lastRelease := testdata(t, "last-release.nft")
	nft(t, lastRelease)
	for i, family := range []string{"4", "6"} {
		nft(t, fmt.Sprintf("add element inet hostports ports%[1]s { udp . %[2]d : %[3]s . %[4]d }; add element inet hostports hairpin%[1]s { %[3]s . %[3]s }",
			family, hostPort, pod.addresses[i], podPort))
	}
	// Only a flow's first packet meets the rules, so most of these are new flows. None is sent twice.
	stream := flows(t, client)
	expect(t, "pod", stream...)
	finish := repeatedly(t, func() (err error) {
		for i, address := range client.gateways {
			_, newErr := echo.Ask("udp", netip.AddrPortFrom(address, hostPort).String())
			_, oldErr := echo.AskOn(stream[i], echo.Timeout)
			err = errors.Join(err, newErr, oldErr)
		}
		return err
	})
	for range 20 {
		if deleted := apply(t, restartAgent(t), to(pod, 1, podports.UDP)); deleted != 0 {
			t.Errorf("the upgrade deleted %d flows", deleted)
		}
		nft(t, lastRelease)
		// With any other number of rules, the last release would write them again at every audit.
		if table := nft(t, "list table inet hostports"); strings.Count(table, `comment "`) != 8 {
			t.Fatalf("after a rollback, want eight rules:\n%s", table)
		}
	}
	if rounds := finish(); rounds < 20 {
		t.Errorf("only %d rounds of packets were sent", rounds)
	}

	// The last release also takes over a table that it did not make.
	flushRuleset(t)
	apply(t, restartAgent(t), to(pod, 1))
	nft(t, lastRelease)
	expect(t, "pod", flows(t, client)...)
}

// netfilter sends messages to nftables and returns the first reply.
func netfilter(t *testing.T, messages ...netlink.Message) netlink.Message {
	t.Helper()
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	testenv.Must(t, err)
	_, err = conn.SendMessages(messages)
	testenv.Must(t, err)
	replies, err := conn.Receive()
	testenv.Must(t, errors.Join(err, conn.Close()))
	return replies[0]
}

func message(kind int, flags netlink.HeaderFlags, data ...byte) netlink.Message {
	return netlink.Message{Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | flags}, Data: data}
}

// transactions returns a number that each transaction raises by one.
func transactions(t *testing.T) uint32 {
	t.Helper()
	reply := netfilter(t, message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0, 0, 0, 0, 0))
	return binary.BigEndian.Uint32(reply.Data[8:]) // the first attribute is NFTA_GEN_ID
}

// addSetOfNewerNft describes a set's key as nft 1.1.3 does, in a way that crashes nft 1.0.6.
func addSetOfNewerNft(t *testing.T) {
	t.Helper()
	const valueExpression, ipv4Address = 4, 7
	attributes := netlink.NewAttributeEncoder()
	attributes.ByteOrder = binary.BigEndian
	attributes.String(unix.NFTA_SET_TABLE, "other")
	attributes.String(unix.NFTA_SET_NAME, "s")
	attributes.Uint32(unix.NFTA_SET_ID, 1)
	attributes.Uint32(unix.NFTA_SET_KEY_TYPE, ipv4Address)
	attributes.Uint32(unix.NFTA_SET_KEY_LEN, 4)
	attributes.Bytes(unix.NFTA_SET_USERDATA, userdata.Append(nil, userdata.NFTNL_UDATA_SET_KEY_TYPEOF, userdata.Append(userdata.AppendUint32(nil, 0, valueExpression), 1, nil)))
	data, err := attributes.Encode()
	testenv.Must(t, err)
	netfilter(t,
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, 0, 0, 0, unix.NFNL_SUBSYS_NFTABLES),
		message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_NEWSET, netlink.Create|netlink.Acknowledge, append([]byte{unix.NFPROTO_INET, 0, 0, 0}, data...)...),
		message(unix.NFNL_MSG_BATCH_END, 0, 0, 0, 0, unix.NFNL_SUBSYS_NFTABLES))
	t.Cleanup(func() {
		conn := &nftables.Conn{}
		conn.FlushRuleset()
		testenv.Must(t, conn.Flush())
	})
}

func TestOtherTablesDoNotMatter(t *testing.T) {
	newNode(t)
	client, pod := newPeer(t, "client"), newPod(t, "pod")
	addSetOfNewerNft(t)
	t.Logf("this machine's nft, listing the ruleset: %v", exec.Command("nft", "list", "ruleset").Run())
	t.Setenv("PATH", "")
	// Each of these transactions interrupts any dump, as kube-proxy's do.
	repeatedly(t, func() error {
		conn, busy := &nftables.Conn{}, &nftables.Table{Family: nftables.TableFamilyINet, Name: "other"}
		conn.AddChain(&nftables.Chain{Table: busy, Name: "busy"})
		conn.FlushChain(&nftables.Chain{Table: busy, Name: "busy"})
		conn.AddRule(&nftables.Rule{Table: busy, Chain: &nftables.Chain{Name: "busy"}})
		return conn.Flush()
	})

	k := restartAgent(t)
	apply(t, k, to(pod, 2000))
	for range 10 {
		_, err := k.Audit()
		testenv.Must(t, err)
	}
	stream := flows(t, client)
	expect(t, "pod", stream...)
	testenv.Must(t, k.Remove())
	expect(t, "", stream...)
}

func TestSixtyThousandElementsInOneTransaction(t *testing.T) {
	const count = 10000 // in three protocols and two families
	k, client := newNode(t), newPeer(t, "client")
	first, second := newPeer(t, "first"), newPeer(t, "second")
	apply(t, k, nil)
	for _, pod := range []*peer{first, second, nil} {
		var forwards plan.Forwards
		server := ""
		if pod != nil {
			pod.serve(t, podPort+count-1)
			forwards, server = to(pod, count), pod.name
		}
		before := transactions(t)
		apply(t, k, forwards)
		if made := transactions(t) - before; made != 1 {
			t.Errorf("the change to %q took %d transactions", server, made)
		}
		expect(t, server, client.dial(t, "udp", client.gateways[0], hostPort+count-1), client.dial(t, "udp", client.gateways[1], hostPort+count-1))
		// A listing can miss elements while the kernel is still resizing the map.
		testenv.Eventually(t, func() error {
			if got := k.InEffect(); !slices.Equal(got, forwards) {
				return fmt.Errorf("the table has %d runs of ports, want %v", len(got), forwards)
			}
			return nil
		})
	}
}

// lockTable replaces the agent's table by an empty one that only its owner may change.
func lockTable(t *testing.T) (unlock func()) {
	t.Helper()
	owner := exec.Command("nft", "--interactive")
	input, err := owner.StdinPipe()
	testenv.Must(t, errors.Join(err, owner.Start()))
	unlock = sync.OnceFunc(func() { testenv.Must(t, errors.Join(input.Close(), owner.Wait())) })
	t.Cleanup(unlock)
	_, err = fmt.Fprintln(input, "delete table inet hostports; add table inet hostports { flags owner; }")
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		if !strings.Contains(nft(t, "list table inet hostports"), "flags owner") {
			return errors.New("the table has no owner")
		}
		return nil
	})
	return unlock
}

func TestUnwritableTableIsNeverTakenForWorking(t *testing.T) {
	k, client, pod := newNode(t), newPeer(t, "client"), newPod(t, "pod")
	apply(t, k, to(pod, 1))
	unlock := lockTable(t)
	_, auditErr := k.Audit()
	// The forwards have not changed, so this has nothing to write.
	forwardErr := k.Forward(to(pod, 1))
	if !errors.Is(auditErr, syscall.EPERM) || !errors.Is(forwardErr, syscall.EPERM) || k.InEffect() != nil {
		t.Errorf("Audit: %v; Forward: %v; in effect: %v", auditErr, forwardErr, k.InEffect())
	}
	unlock()
	apply(t, k, to(pod, 1))
	expect(t, "pod", flows(t, client)...)
}

// The rule stands in for kube-proxy's, which has this priority in iptables and nftables mode.
// In IPVS mode the address is on an interface, and the packet must arrive untranslated.
func TestServiceKeepsItsLocalAddress(t *testing.T) {
	for mode, backend := range map[string]string{"translated": "backend", "delivered locally": "node"} {
		t.Run(mode, func(t *testing.T) {
			k, client, pod, endpoint := newNode(t), newPeer(t, "client"), newPod(t, "pod"), newPod(t, "backend")
			var services []plan.ServicePort
			var stream []net.Conn
			for i, family := range []string{"ip", "ip6"} {
				address := netip.MustParseAddr(fmt.Sprintf([]string{"192.0.2.%d", "2001:db8::%d"}[i], byte(links)))
				run(t, fmt.Sprintf("route add local %s dev lo", address), "ip", "-batch", "-")
				t.Cleanup(func() { run(t, fmt.Sprintf("route delete local %s dev lo", address), "ip", "-batch", "-") })
				services = append(services, plan.ServicePort{Protocol: podports.TCP, Address: netip.AddrPortFrom(address, hostPort)})
				if backend == "backend" {
					nft(t, fmt.Sprintf("table %s proxy { chain in { type nat hook prerouting priority dstnat; %[1]s daddr %s meta l4proto { tcp, udp } dnat to %s; }; }",
						family, address, netip.AddrPortFrom(endpoint.addresses[i], podPort)))
					services = append(services, plan.ServicePort{Protocol: podports.UDP, Address: netip.AddrPortFrom(address, hostPort)})
					stream = append(stream, client.dial(t, "udp", address, hostPort))
				}
			}
			if backend == "node" {
				(*peer)(nil).serve(t, hostPort)
			}
			expect(t, backend, stream...)

			if deleted := apply(t, k, to(pod, 1), services...); deleted != 0 {
				t.Errorf("%d of the Service's flows were deleted", deleted)
			}
			for _, service := range services {
				expect(t, backend, client.dial(t, strings.ToLower(service.Protocol.String()), service.Address.Addr(), hostPort))
			}
			expect(t, "pod", flows(t, client)...)

			// A client that keeps sending follows the Service's going and coming.
			apply(t, k, to(pod, 1))
			expect(t, "pod", stream...)
			apply(t, k, to(pod, 1), services...)
			expect(t, backend, stream...)
		})
	}
}
