package allocator

import (
	"cmp"
	"slices"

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

// packing is its parent with one more want placed.
type packing struct {
	parent      *packing
	kind, first int
	frontier    frontier
	selection   uint64 // which wants are placed
	waste       int    // ports behind the frontier that no want took
	left        []int  // by kind, the wants still to place; set once the packing is kept
}

// pack returns a packing of all wants, or nil.
//
// Any packing can be read from left to right, and still holds if each want in
// turn slides left as far as it can. So it is enough to try the orders of the
// wants, each at its first place after those before it. Packings grow by one want
// a round. Of those that have placed the same wants, one whose frontier is nowhere
// behind another's is dropped. If too many remain, the least wasteful go on.
func pack(kinds []kind) *packing {
	root := &packing{}
	rounds, states, weight := 0, 1, uint64(1)
	for i := range kinds {
		k := &kinds[i]
		root.left, k.weight = append(root.left, k.wants), weight
		rounds, states, weight = rounds+k.wants, min(states*(k.wants+1), wideStates+1), weight*uint64(k.wants+1)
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
				if p.left[i] > 0 {
					grown = append(grown, p.with(kinds, i))
				}
			}
		}
		if kept = best(grown, kinds, width); len(kept) == 0 {
			return nil
		}
	}
	return kept[0]
}

func (p *packing) with(kinds []kind, i int) packing {
	k := &kinds[i]
	first := k.place(p.frontier.start(k.shape))
	next := packing{parent: p, kind: i, first: first, frontier: p.frontier.after(k.shape, first), selection: p.selection + k.weight, waste: p.waste}
	for protocol, port := range p.frontier {
		if k.protocols.Has(protocol) {
			next.waste += first - port
		}
	}
	return next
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
