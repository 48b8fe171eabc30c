package allocator

import (
	"slices"
	"sort"

	"hostports.dev/scheduler/internal/ports/portset"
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

func sameKind(a, b kind) bool {
	return a.shape == b.shape && a.wants == b.wants && a.gaps.Equal(b.gaps)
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
