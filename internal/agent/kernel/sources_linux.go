package kernel

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Sources owns the table of symmetric ports. The zero value is ready. It is not safe for concurrent use.
type Sources struct {
	// have is what the table holds, if known is set. It has at most one address of each family.
	have  plan.Translation
	known bool
	// written is what readSourcesTable returned just after this process wrote the table.
	written sets.Set[string]
	// flowsChecked says that no flow is left from before that write.
	flowsChecked bool
}

// Translate makes the UDP that a pod sends from a forward's target leave the node from the forward's host
// port, unless it goes to one of the pod networks or to a Service. With no symmetric port, it removes the table.
// An audit also repairs a table that somebody else has changed. The caller must not change the argument afterwards.
func (s *Sources) Translate(want plan.Translation, audit bool) (repaired bool, deletedFlows int, err error) {
	wantsForwards := len(want.Forwards) > 0
	if want, err = withOwnAddresses(want); err != nil {
		return false, 0, fmt.Errorf("listing the node's addresses: %w", err)
	}
	if audit && s.known {
		found, err := readSourcesTable()
		if err != nil {
			return false, 0, fmt.Errorf("reading the nftables table of symmetric ports: %w", err)
		}
		repaired = !found.Equal(s.written)
	}
	if !s.known || repaired || !slices.Equal(want.Forwards, s.have.Forwards) || !want.HostPorts.Equal(s.have.HostPorts) ||
		!slices.Equal(want.Addresses, s.have.Addresses) || !slices.Equal(want.PodNetworks, s.have.PodNetworks) {
		s.known, s.flowsChecked = false, false
		err := withSession(func(session *session) error { return session.replaceSourcesTable(want) })
		if err == nil {
			s.written, err = readSourcesTable()
		}
		if err != nil {
			return repaired, 0, fmt.Errorf("writing the nftables table of symmetric ports: %w", err)
		}
		s.have, s.known = want, true
	}
	if !s.flowsChecked && !want.IsEmpty() {
		if deletedFlows, err = deleteUDPFlows(s.isStale()); err != nil {
			return repaired, deletedFlows, fmt.Errorf("deleting conntrack entries: %w", err)
		}
	}
	if s.flowsChecked = true; wantsForwards && len(want.Forwards) == 0 {
		err = plan.ErrNoSourceAddress
	}
	return repaired, deletedFlows, err
}

// withOwnAddresses keeps the best address of each family that an interface has, and the forwards of those families.
func withOwnAddresses(t plan.Translation) (plan.Translation, error) {
	if len(t.Forwards) == 0 {
		return plan.Translation{HostPorts: t.HostPorts}, nil
	}
	own, err := net.InterfaceAddrs()
	kept := plan.Translation{PodNetworks: t.PodNetworks, HostPorts: t.HostPorts}
	for _, f := range families {
		if i := slices.IndexFunc(t.Addresses, func(address netip.Addr) bool {
			return familyOf(address) == f && slices.ContainsFunc(own, func(a net.Addr) bool { return a.(*net.IPNet).IP.Equal(address.AsSlice()) })
		}); i >= 0 {
			kept.Addresses = append(kept.Addresses, t.Addresses[i])
		}
	}
	kept.Forwards = slices.DeleteFunc(slices.Clone(t.Forwards), func(f plan.Forward) bool {
		return !slices.ContainsFunc(kept.Addresses, func(address netip.Addr) bool { return address.Is6() == f.Target.Addr().Is6() })
	})
	return kept, err
}

// hostPortsOf maps each address and port in a pod to its host port. If two lead to one, the first keeps it.
func hostPortsOf(symmetric plan.Forwards) map[netip.AddrPort]uint16 {
	hostPorts := map[netip.AddrPort]uint16{}
	for _, f := range slices.Backward(symmetric) {
		for port := int(f.Ports.First); port <= int(f.Ports.Last); port++ {
			hostPorts[f.TargetOf(port)] = uint16(port)
		}
	}
	return hostPorts
}

// isStale returns a test for the flows that began before the table had their port. A container can start
// sending before the agent has seen its address, and conntrack translates a flow only at its first packet.
func (s *Sources) isStale() func(original, reply tuple) bool {
	hostPorts := hostPortsOf(s.have.Forwards)
	held := sets.New(slices.Collect(maps.Values(hostPorts))...)
	isPod := func(address netip.Addr) bool {
		return slices.ContainsFunc(s.have.PodNetworks, func(network netip.Prefix) bool { return network.Contains(address) })
	}
	return func(original, reply tuple) bool {
		hostPort, symmetric := hostPorts[original.source]
		switch {
		case reply.source != original.destination: // to a Service, or to a host port
			return false
		case reply.destination.Addr() == original.source.Addr() && reply.destination != original.source: // only the port was changed
			return s.have.HostPorts.Contains(portset.Span(int(original.source.Port()), 1))
		case symmetric:
			return (!slices.Contains(s.have.Addresses, reply.destination.Addr()) || reply.destination.Port() != hostPort) && !isPod(original.destination.Addr())
		}
		// Another pod has bound the number. A flow that a masquerade gave it at random is left alone.
		number := original.source.Port()
		return reply.destination.Addr() != original.source.Addr() && reply.destination.Port() == number && held.Has(number) && isPod(original.source.Addr())
	}
}

// readSourcesTable returns the kernel's encoding of each part of the table, which is none if there is no table.
func readSourcesTable() (sets.Set[string], error) {
	rules, err := readRulesOf(sourcesTable, sourcesChain)
	parts := sets.New(rules...)
	if len(rules) == 0 {
		return parts, err
	}
	read := func(set string) {
		readErr := readElements(sourcesTable, set, func(key, value []byte) { parts.Insert(set + string(key) + string(value)) })
		if !errors.Is(readErr, unix.ENOENT) {
			err = errors.Join(err, readErr)
		}
	}
	read(onHostSet)
	for _, f := range families {
		for _, set := range f.sourceSets() {
			read(set.Name)
		}
	}
	return parts, err
}
