package allocator

import (
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// protocolSets is a set of ports for each protocol.
type protocolSets [podports.NumProtocols]portset.Set

func newProtocolSets(holdings []podports.Holding) protocolSets {
	var sets protocolSets
	for p := range sets {
		ranges := make([]portset.Range, 0, 128) // on the stack
		for i := range holdings {
			if holdings[i].Protocols.Has(p) {
				ranges = append(ranges, holdings[i].Ports)
			}
		}
		sets[p] = portset.New(ranges...)
	}
	return sets
}

// overlaps ignores h's address.
func (s *protocolSets) overlaps(h podports.Holding) bool {
	for p := range s {
		if h.Protocols.Has(p) && s[p].Overlaps(h.Ports) {
			return true
		}
	}
	return false
}

func (s *protocolSets) union(protocols podports.Protocols) portset.Set {
	var all portset.Set
	for p := range s {
		if protocols.Has(p) {
			all = all.Union(s[p])
		}
	}
	return all
}

func (s *protocolSets) merge(o *protocolSets) protocolSets {
	var both protocolSets
	for p := range s {
		both[p] = s[p].Union(o[p])
	}
	return both
}

func (s *protocolSets) with(holdings ...podports.Holding) *protocolSets {
	added := newProtocolSets(holdings)
	return new(s.merge(&added))
}
