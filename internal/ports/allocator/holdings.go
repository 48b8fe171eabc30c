package allocator

import (
	"net/netip"
	"slices"

	"hostports.dev/scheduler/internal/ports/podports"
)

// holdingSet answers Holding.Overlaps for many holdings at once, in time that
// hardly depends on their number: nothing limits a pod's static ports.
type holdingSet struct {
	protocolSets // on any address
	// byAddress is nil if every holding is on every address, as nearly all are.
	byAddress *addressSets
}

type addressSets struct {
	everywhere protocolSets
	everyIPv6  protocolSets
	anyIPv6    protocolSets
	// single has the holdings on an address, which are all of one port in one protocol.
	single map[podports.Holding]struct{}
}

func newHoldingSet(holdings []podports.Holding) holdingSet {
	s := holdingSet{protocolSets: newProtocolSets(holdings)}
	if !slices.ContainsFunc(holdings, func(h podports.Holding) bool { return h.Address.IsValid() }) {
		return s
	}
	on := func(matches func(netip.Addr) bool) protocolSets {
		return newProtocolSets(slices.DeleteFunc(slices.Clone(holdings), func(h podports.Holding) bool { return !matches(h.Address) }))
	}
	s.byAddress = &addressSets{
		everywhere: on(func(a netip.Addr) bool { return !a.IsValid() }),
		everyIPv6:  on(netip.Addr.IsUnspecified),
		anyIPv6:    on(netip.Addr.Is6),
		single:     map[podports.Holding]struct{}{},
	}
	for _, h := range holdings {
		if h.Address.IsValid() {
			s.byAddress.single[h] = struct{}{}
		}
	}
	return s
}

func (s *holdingSet) conflicts(h podports.Holding) bool {
	if !s.overlaps(h) {
		return false
	}
	a := s.byAddress
	if a == nil || !h.Address.IsValid() {
		return true
	}
	_, same := a.single[h]
	return same || a.everywhere.overlaps(h) || h.Address.Is6() && a.everyIPv6.overlaps(h) || h.Address.IsUnspecified() && a.anyIPv6.overlaps(h)
}
