package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Bits of a flow's status: IPS_SEEN_REPLY and IPS_DST_NAT.
const seenReply, destinationTranslated = 1 << 1, 1 << 5

// staleFlows remembers which UDP forwards have changed since flows were last deleted.
//
// Conntrack translates a flow once, at its first packet, and a UDP flow lasts
// as long as its client keeps sending. TCP and SCTP clients notice and reconnect.
type staleFlows struct {
	// added has the ports whose flows may lead anywhere but to their new target.
	added targets
	// everyPort asks for all forwarded ports to count as added.
	everyPort bool
	// removed has the forwards that no flow may follow any longer.
	removed sets.Set[mapping]
	// masqueraded has the pods whose flows may no longer show the client's address.
	masqueraded sets.Set[netip.Addr]
}

type mapping struct {
	port   port
	target netip.AddrPort
}

func newStaleFlows() staleFlows { return staleFlows{added: targets{}, removed: sets.New[mapping]()} }

func (s *staleFlows) note(c changes) {
	for port, target := range c.before {
		if port.protocol == podports.UDP {
			s.removed.Insert(mapping{port, target})
			delete(s.added, port)
		}
	}
	for port, target := range c.after {
		if port.protocol == podports.UDP {
			s.added[port] = target
		}
	}
	// A forward has gained an address from a Service, or lost one to it.
	for service := range c.removed.services.Union(c.added.services) {
		s.everyPort = s.everyPort || service.Protocol == podports.UDP
	}
}

// isStale reports whether a flow to a local address should no longer reach receiver.
func (k *Kernel) isStale(destination, receiver netip.AddrPort) bool {
	port := port{destination.Port(), podports.UDP, destination.Addr().Is6()}
	target, added := k.stale.added[port]
	switch {
	case added && k.have.services.Has(plan.ServicePort{Protocol: podports.UDP, Address: destination}):
		// Any other receiver is kube-proxy's choice.
		return receiver == target || k.stale.removed.Has(mapping{port, receiver})
	case added:
		return receiver != target
	}
	return k.stale.removed.Has(mapping{port, receiver})
}

// DeleteStaleFlows deletes the conntrack entries that the changes since its last
// success have made wrong, and returns their number.
func (k *Kernel) DeleteStaleFlows() (int, error) {
	if k.stale.everyPort {
		k.stale.note(changes{after: targetsOf(k.have.forwards)})
		k.stale.everyPort = false
	}
	if len(k.stale.added)+len(k.stale.removed)+len(k.stale.masqueraded) == 0 {
		return 0, nil
	}
	// The rules match local routes, which include addresses that no interface has.
	local, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return 0, fmt.Errorf("listing local addresses: %w", err)
	}
	complete := err == nil
	stale := func(sent, answered tuple) bool {
		to := sent.destination.Addr()
		return !to.IsLoopback() && k.isStale(sent.destination, answered.source) &&
			slices.ContainsFunc(local, func(r netlink.Route) bool { return r.Dst != nil && r.Dst.Contains(net.IP(to.AsSlice())) })
	}
	unmasqueraded := func(sent, answered tuple) bool {
		return k.stale.masqueraded.Has(answered.source.Addr()) && answered.destination == sent.source && isForwarded(k.have.forwards, podports.UDP, sent, answered)
	}
	// Where the server spoke first, the client's packets are the flow's replies. But a masquerade can give
	// any other pod's flow the number of a forwarded port at random, and that flow has to stay.
	fromFormerHolder := func(original, reply tuple) bool {
		to := reply.destination
		keptItsPort := to.Port() == original.source.Port() && reply.source == original.destination
		return (keptItsPort || k.stale.removed.Has(mapping{port{to.Port(), podports.UDP, to.Addr().Is6()}, original.source})) && stale(reply, original)
	}
	deleted, err := deleteUDPFlows(func(original, reply tuple) bool {
		return stale(original, reply) || fromFormerHolder(original, reply) || unmasqueraded(original, reply)
	})
	if err != nil {
		return deleted, fmt.Errorf("deleting conntrack entries: %w", err)
	}
	if complete {
		k.stale = newStaleFlows()
	}
	return deleted, nil
}

// tuple is one direction of a flow.
type tuple struct {
	source, destination netip.AddrPort
}

// isForwarded reports whether a flow follows one of the forwards.
func isForwarded(forwards plan.Forwards, protocol podports.Protocols, original, reply tuple) bool {
	hostPort := original.destination.Port()
	return original.destination != reply.source &&
		forwards.Covers(plan.Forward{Protocol: protocol, Ports: portset.Range{First: hostPort, Last: hostPort}, Target: reply.source})
}

func conntrackRequest(operation, flags int) *nl.NetlinkRequest {
	return nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|operation, flags)
}

// eachFlow streams the table, until each returns false. The netlink package would hold all
// of it in memory, and a busy node has hundreds of thousands of entries.
func eachFlow(each func(entry []byte) bool, filters ...*nl.RtAttr) error {
	list := conntrackRequest(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	list.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	for _, filter := range filters {
		list.AddData(filter)
	}
	return list.ExecuteIter(unix.NETLINK_NETFILTER, 0, each)
}

// protocolOf returns no protocol for a flow without ports.
func protocolOf(flow []byte) podports.Protocols {
	number := attribute(attribute(attribute(flow, nl.CTA_TUPLE_ORIG), nl.CTA_TUPLE_PROTO), nl.CTA_PROTO_NUM)
	if i := slices.Index(protocolNumbers[:], number[0]); i >= 0 {
		return 1 << i
	}
	return 0
}

func tuplesOf(flow []byte) (original, reply tuple) {
	return parseTuple(attribute(flow, nl.CTA_TUPLE_ORIG)), parseTuple(attribute(flow, nl.CTA_TUPLE_REPLY))
}

// eachUnansweredFlow yields the flows with a translated destination that have had no reply.
func eachUnansweredFlow(each func(protocol podports.Protocols, original, reply tuple)) error {
	const statusMask, mask = 26, destinationTranslated | seenReply // CTA_STATUS_MASK
	return eachFlow(func(entry []byte) bool {
		flow := entry[nl.SizeofNfgenmsg:]
		// Linux ignores the filter before 5.15.
		if binary.BigEndian.Uint32(attribute(flow, nl.CTA_STATUS))&mask == destinationTranslated && protocolOf(flow) != 0 {
			original, reply := tuplesOf(flow)
			each(protocolOf(flow), original, reply)
		}
		return true
	}, nl.NewRtAttr(nl.CTA_STATUS, nl.BEUint32Attr(destinationTranslated)), nl.NewRtAttr(statusMask, nl.BEUint32Attr(mask)))
}

func deleteUDPFlows(match func(original, reply tuple) bool) (deleted int, err error) {
	var deleteErr error
	err = eachFlow(func(entry []byte) bool {
		if flow := entry[nl.SizeofNfgenmsg:]; protocolOf(flow) != podports.UDP || !match(tuplesOf(flow)) {
			return true
		}
		remove := conntrackRequest(nl.IPCTNL_MSG_CT_DELETE, unix.NLM_F_ACK)
		remove.AddRawData(entry) // its tuple, zone and ID name exactly this flow
		if _, err := remove.Execute(unix.NETLINK_NETFILTER, 0); err == nil {
			deleted++
		} else if !errors.Is(err, unix.ENOENT) {
			deleteErr = err
		}
		return deleteErr == nil
	})
	return deleted, errors.Join(err, deleteErr)
}

func parseTuple(data []byte) tuple {
	addresses, ports := attribute(data, nl.CTA_TUPLE_IP), attribute(data, nl.CTA_TUPLE_PROTO)
	end := func(v4, v6, port uint16) netip.AddrPort {
		address, isV4 := netip.AddrFromSlice(attribute(addresses, v4))
		if !isV4 {
			address, _ = netip.AddrFromSlice(attribute(addresses, v6))
		}
		return netip.AddrPortFrom(address, binary.BigEndian.Uint16(attribute(ports, port)))
	}
	return tuple{
		source:      end(nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, nl.CTA_PROTO_SRC_PORT),
		destination: end(nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, nl.CTA_PROTO_DST_PORT),
	}
}
