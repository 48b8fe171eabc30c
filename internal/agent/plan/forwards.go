package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Forward leads consecutive host ports, in one protocol and the address family
// of Target, to as many consecutive ports of a pod.
type Forward struct {
	Protocol podports.Protocols
	Ports    portset.Range
	// Target is where the first port leads.
	Target netip.AddrPort
}

// String returns a form such as "80-81/TCP to 10.0.0.1:8080".
func (f Forward) String() string { return fmt.Sprintf("%s/%s to %s", f.Ports, f.Protocol, f.Target) }

// TargetOf returns where one of the host ports leads.
func (f Forward) TargetOf(port int) netip.AddrPort {
	return netip.AddrPortFrom(f.Target.Addr(), f.Target.Port()+uint16(port)-f.Ports.First)
}

func compare(a, b Forward) int {
	return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), a.Target.Addr().Compare(b.Target.Addr()), cmp.Compare(a.Ports.First, b.Ports.First))
}

// Forwards is sorted and merged, so that equal tables are equal slices and a
// block costs no more to compare than one port. Merge makes one.
type Forwards []Forward

// Merge sorts and joins forwards in place. They may repeat, but not otherwise overlap.
func Merge(forwards []Forward) Forwards {
	slices.SortFunc(forwards, compare)
	merged := forwards[:0]
	for _, f := range slices.Compact(forwards) {
		if n := len(merged) - 1; n >= 0 && f.continues(merged[n]) {
			merged[n].Ports.Last = f.Ports.Last
		} else {
			merged = append(merged, f)
		}
	}
	return merged
}

func (f Forward) continues(previous Forward) bool {
	next := int(previous.Ports.Last) + 1
	return f.Protocol == previous.Protocol && int(f.Ports.First) == next && f.Target == previous.TargetOf(next)
}

// Without returns the forwards that have no exact match in other.
func (f Forwards) Without(other Forwards) (rest Forwards) {
	for _, forward := range f {
		if i, found := slices.BinarySearchFunc(other, forward, compare); !found || other[i] != forward {
			rest = append(rest, forward)
		}
	}
	return rest
}

// Ports returns the host ports that are forwarded in each protocol, in either family.
func (f Forwards) Ports() map[podports.Protocols]portset.Set {
	ranges, ports := map[podports.Protocols][]portset.Range{}, map[podports.Protocols]portset.Set{}
	for _, forward := range f {
		ranges[forward.Protocol] = append(ranges[forward.Protocol], forward.Ports)
	}
	for protocol := range ranges {
		ports[protocol] = portset.New(ranges[protocol]...)
	}
	return ports
}

// Covers reports whether every port of forward leads to the same place in f.
func (f Forwards) Covers(forward Forward) bool {
	i, found := slices.BinarySearchFunc(f, forward, compare)
	if !found {
		i-- // only the one before can start at an earlier port
	}
	return i >= 0 && f[i].Protocol == forward.Protocol && f[i].Ports.Last >= forward.Ports.Last &&
		f[i].TargetOf(int(forward.Ports.First)) == forward.Target
}
