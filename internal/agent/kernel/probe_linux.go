package kernel

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
)

const (
	// A pod's kernel usually answers before connect returns. A silent pod holds up the agent's loop for twice this long.
	probeTimeout = 30 * time.Millisecond
	probePoll    = 2 * time.Millisecond
	// reachAttempts is generous, because a pod that does not answer the node has its gate closed.
	reachAttempts = 8
)

// Probe sends each probe, and returns those whose reply has passed netfilter's connection tracking. It may return some with an error.
//
// A probe from one of the node's own addresses would prove nothing, since every network plugin hands its reply to the node.
// The handshake is never completed, so the pod's process does not notice.
func (*Kernel) Probe(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	answered := sets.New[plan.Probe]()
	// The rules may be missing or damaged, so a failure counts only under fresh ones.
	_ = sendProbes(probes, replyLife, answered)
	rest := slices.DeleteFunc(slices.Clone(probes), answered.Has)
	if len(rest) == 0 {
		return answered, nil
	}
	if err := withSession(writeProbeRules); err != nil {
		return answered, fmt.Errorf("writing the nftables table for probes: %w", err)
	}
	return answered, sendProbes(rest, replyLife, answered)
}

// sendProbes makes one attempt, and adds to answered. The rules drop the replies for as long as life.
func sendProbes(probes []plan.Probe, life time.Duration, answered sets.Set[plan.Probe]) (err error) {
	waiting, sockets := map[reply]plan.Probe{}, map[probeSocket]netip.AddrPort{}
	for _, probe := range probes {
		socket, port, openErr := openAs(probe.Client)
		if openErr != nil {
			err = openErr
			continue
		}
		defer socket.close()
		waiting[reply{probe.Pod.Addr(), netip.AddrPortFrom(probe.Client, port)}], sockets[socket] = probe, probe.Pod
	}
	if err := withSession(func(s *session) error { return s.expect(slices.Collect(maps.Keys(waiting)), life) }); err != nil {
		return fmt.Errorf("updating the nftables table for probes: %w", err)
	}
	for socket, pod := range sockets {
		socket.send(pod)
	}
	for deadline := time.Now().Add(probeTimeout); ; time.Sleep(probePoll) {
		last := time.Now().After(deadline)
		seen, readErr := readReplies(seenSet)
		if readErr != nil {
			return fmt.Errorf("reading the nftables table for probes: %w", readErr)
		}
		for r, probe := range waiting {
			if seen.Has(r) {
				answered.Insert(probe)
				delete(waiting, r)
			}
		}
		if last || len(waiting) == 0 {
			return err
		}
	}
}

// probeSocket is a TCP socket that sends one SYN.
type probeSocket int

// send takes a pod that cannot be reached for a silent one.
func (s probeSocket) send(pod netip.AddrPort) { _ = unix.Connect(int(s), socketAddress(pod)) }

// close has nothing to report, since the socket has carried no data.
func (s probeSocket) close() { _ = unix.Close(int(s)) }

// openAs binds to an address that need not be the node's. NET_ADMIN allows that.
func openAs(address netip.Addr) (_ probeSocket, port uint16, err error) {
	domain, level, option := unix.AF_INET, unix.SOL_IP, unix.IP_TRANSPARENT
	if address.Is6() {
		domain, level, option = unix.AF_INET6, unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	}
	socket, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, 0, fmt.Errorf("opening a socket: %w", err)
	}
	var bound unix.Sockaddr
	if err = errors.Join(unix.SetsockoptInt(socket, level, option, 1), unix.Bind(socket, socketAddress(netip.AddrPortFrom(address, 0)))); err == nil {
		bound, err = unix.Getsockname(socket)
	}
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		return probeSocket(socket), uint16(bound.Port), nil
	case *unix.SockaddrInet6:
		return probeSocket(socket), uint16(bound.Port), nil
	}
	probeSocket(socket).close()
	return 0, 0, fmt.Errorf("binding a socket to %s: %w", address, err)
}

func socketAddress(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is6() {
		return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
}

// Unreachable returns those of the pods that do not answer a probe from the node's own address, and so would
// not answer a masqueraded client. Call it after Probe, which writes the rules. With an error it returns none.
func (*Kernel) Unreachable(pods []netip.AddrPort) (sets.Set[netip.AddrPort], error) {
	var probes []plan.Probe
	for _, pod := range pods {
		if routes, _ := netlink.RouteGet(pod.Addr().AsSlice()); len(routes) > 0 && routes[0].Src != nil { // a pod with no route is unreachable
			own, _ := netip.AddrFromSlice(routes[0].Src)
			probes = append(probes, plan.Probe{Pod: pod, Client: own.Unmap()})
		}
	}
	answered, unreachable := sets.New[plan.Probe](), sets.New(pods...)
	for attempt := 0; attempt < reachAttempts && len(probes) > 0; attempt++ {
		if err := sendProbes(probes, ownReplyLife, answered); err != nil {
			return nil, err
		}
		probes = slices.DeleteFunc(probes, answered.Has)
	}
	for probe := range answered {
		unreachable.Delete(probe.Pod)
	}
	return unreachable, nil
}

// Suspects maps the address of each pod that has left an outside client of these forwards unanswered to one such client.
// Its first call adds the clients in whose names an earlier agent was probing.
func (k *Kernel) Suspects(forwards plan.Forwards) (map[netip.Addr]netip.Addr, error) {
	suspects, lookups := map[netip.Addr]netip.Addr{}, map[netip.Addr]int{}
	err := eachUnansweredFlow(func(protocol podports.Protocols, original, answer tuple) {
		client, pod := original.source.Addr(), answer.source.Addr()
		if !client.IsGlobalUnicast() || lookups[pod] == maxRouteLookups || !isForwarded(forwards, protocol, original, answer) {
			return
		}
		if lookups[pod]++; isOutside(client, original.destination.Addr()) {
			suspects[pod] = client
		}
	})
	if err != nil || k.recalledSuspects {
		return suspects, err
	}
	earlier, err := readReplies(expectedSet)
	for r := range earlier {
		if r.client.Addr() != plan.DummyClient(r.pod) && !isOwn(r.client.Addr()) {
			suspects[r.pod] = r.client.Addr()
		}
	}
	k.recalledSuspects = err == nil
	return suspects, err
}

func isOwn(address netip.Addr) bool {
	routes, err := netlink.RouteGet(address.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

// maxRouteLookups bounds the work for a pod that is flooded with packets which it does not answer.
const maxRouteLookups = 32

// isOutside reports whether the node reaches a client through the interface that has the address which the client sent to.
// A pod is reached through another. Its replies say nothing of outside clients': Cilium passes them from pod to pod in BPF in every mode.
func isOutside(client, nodeAddress netip.Addr) bool {
	toClient, err := netlink.RouteGet(client.AsSlice())
	// The matching entry of the local table names the address's own interface, where a plain lookup gives the loopback.
	own, ownErr := netlink.RouteGetWithOptions(nodeAddress.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	return err == nil && ownErr == nil && len(toClient) > 0 && len(own) > 0 && toClient[0].LinkIndex == own[0].LinkIndex
}
