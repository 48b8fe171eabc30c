package allocator

import (
	"cmp"
	"slices"
	"sort"

	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/pkg/portset"
)

// Packing is NP-hard, so these bound what a pod can cost Filter on one node.
const (
	// wideStates bounds the exact search. If the wants have at most this many distinct
	// subsets, pack keeps up to this many packings a round, which is more than it needs.
	// Four different blocks and sixty tcp+udp ports have 2*2*2*2*61 subsets.
	wideStates = 1024
	// beamSteps is how many placements pack tries for wants that have more subsets.
	beamSteps = 8192
)

// kind is a run of wants of one shape, which are interchangeable.
type kind struct {
	shape
	index, wants int         // where the run starts, and its length
	gaps         portset.Set // the free ranges that can hold one
	latest       int         // the highest place for one
	weight       uint64      // what placing one adds to a packing's selection
}

func newKind(w shape, index int, free portset.Set) (kind, bool) {
	var gaps []portset.Range
	for _, r := range free.Ranges() {
		if r.Len() >= w.count && w.slotsIn(r) > 0 {
			gaps = append(gaps, r)
		}
	}
	if len(gaps) == 0 {
		return kind{}, false
	}
	latest := (int(gaps[len(gaps)-1].Last) - w.count + 1) / w.align * w.align
	return kind{shape: w, index: index, wants: 1, gaps: portset.New(gaps...), latest: latest}, true
}

// place returns the lowest place at or after from, which is at most k.latest.
func (k *kind) place(from int) int {
	for {
		r, _ := k.gaps.Next(from)
		if first := k.roundUp(max(from, int(r.First))); first+k.count-1 <= int(r.Last) {
			return first
		}
		from = int(r.Last) + 1
	}
}

// counts has a number of ports for each protocol.
type counts [podports.NumProtocols]int32

// supply counts, in one protocol, the ports that some want could take.
type supply struct {
	gaps []portset.Range
	from []int32 // from[i] is the number of ports in gaps[i:]
}

func newSupply(kinds []kind, protocol int) supply {
	var usable portset.Set
	for i := range kinds {
		if kinds[i].protocols.Has(protocol) {
			usable = usable.Union(kinds[i].gaps)
		}
	}
	s := supply{usable.Ranges(), make([]int32, len(usable.Ranges())+1)}
	for i, gap := range slices.Backward(s.gaps) {
		s.from[i] = s.from[i+1] + int32(gap.Len())
	}
	return s
}

// after returns how many of them are at or after port.
func (s *supply) after(port int) int32 {
	i := sort.Search(len(s.gaps), func(i int) bool { return int(s.gaps[i].Last) >= port })
	if i == len(s.gaps) {
		return 0
	}
	return s.from[i] - int32(max(0, port-int(s.gaps[i].First)))
}

// packing is its parent with one more want placed.
type packing struct {
	parent      *packing
	kind, first int
	frontier    frontier
	selection   uint64 // which wants are placed
	waste       int    // ports behind the frontier that no want took
	missing     counts // the ports that the wants still to place add up to
	left        []int  // by kind, the wants still to place; set once the packing is kept
}

// pack returns a packing of all wants, or nil.
//
// Any packing can be read from left to right, and still holds if each want in
// turn slides left as far as it can. So it is enough to try the orders of the
// wants, each at its first place after those before it. Packings grow by one want
// a round. Of those that have placed the same wants, one whose frontier is nowhere
// behind another's is dropped, and so is one that has skipped more ports than can be
// spared. If too many remain, the least wasteful go on.
func pack(kinds []kind) *packing {
	root := &packing{}
	rounds, states, weight := 0, 1, uint64(1)
	for i := range kinds {
		k := &kinds[i]
		root.left, k.weight = append(root.left, k.wants), weight
		rounds, states, weight = rounds+k.wants, min(states*(k.wants+1), wideStates+1), weight*uint64(k.wants+1)
	}
	var supplies [podports.NumProtocols]supply
	for protocol := range supplies {
		supplies[protocol] = newSupply(kinds, protocol)
		for i := range kinds {
			if k := &kinds[i]; k.protocols.Has(protocol) {
				root.missing[protocol] += int32(k.count * k.wants)
			}
		}
	}
	width := wideStates
	if states > wideStates {
		width = max(2, beamSteps/(rounds*len(kinds)))
	}

	kept := []*packing{root}
	var grown []packing
	for range rounds {
		grown = grown[:0]
		for _, p := range kept {
			for i := range kinds {
				if p.left[i] == 0 {
					continue
				}
				if next, ok := p.with(kinds, i, &supplies); ok {
					grown = append(grown, next)
				}
			}
		}
		if kept = best(grown, kinds, width); len(kept) == 0 {
			return nil
		}
	}
	return kept[0]
}

// with places a want of kind i, and reports whether enough ports remain beyond it for the rest.
func (p *packing) with(kinds []kind, i int, supplies *[podports.NumProtocols]supply) (packing, bool) {
	k := &kinds[i]
	first := k.place(p.frontier.start(k.shape))
	missing, waste := p.missing, p.waste
	for protocol, port := range p.frontier {
		if k.protocols.Has(protocol) {
			waste += first - port
			if missing[protocol] -= int32(k.count); missing[protocol] > supplies[protocol].after(first+k.count) {
				return packing{}, false
			}
		}
	}
	return packing{parent: p, kind: i, first: first, frontier: p.frontier.after(k.shape, first), selection: p.selection + k.weight, waste: waste, missing: missing}, true
}

// best returns up to width of the packings that can still be completed.
func best(packings []packing, kinds []kind, width int) (kept []*packing) {
	order := make([]*packing, len(packings))
	for i := range packings {
		order[i] = &packings[i]
	}
	slices.SortFunc(order, func(a, b *packing) int { return cmp.Or(a.waste-b.waste, a.kind-b.kind) })
	frontiers := map[uint64][]frontier{}
	for _, p := range order {
		if slices.ContainsFunc(frontiers[p.selection], p.frontier.isPast) || p.isStuck(kinds) {
			continue
		}
		frontiers[p.selection] = append(frontiers[p.selection], p.frontier)
		own := *p
		own.left = slices.Clone(p.parent.left)
		own.left[p.kind]--
		if kept = append(kept, &own); len(kept) == width {
			break
		}
	}
	return kept
}

// isStuck reports whether some want that is left has no place beyond the frontier.
func (p *packing) isStuck(kinds []kind) bool {
	for i, left := range p.parent.left {
		if i == p.kind {
			left--
		}
		if left > 0 && p.frontier.start(kinds[i].shape) > kinds[i].latest {
			return true
		}
	}
	return false
}
