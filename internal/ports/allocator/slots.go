package allocator

import (
	"crypto/sha256"
	"encoding/binary"

	"hostports.dev/scheduler/internal/ports/portset"
)

// A range's slots are the places that blocks of one shape take when packed from
// its start. A block that is put in a slot leaves room for as many more as any
// other place would, so rotation and sticky do not fragment a pool.

// stride is the distance between slots.
func (s shape) stride() int { return s.roundUp(s.count) }

func (s shape) slotsIn(r portset.Range) int {
	room := int(r.Last) - s.roundUp(int(r.First)) + 1
	if room < s.count {
		return 0
	}
	return (room-s.count)/s.stride() + 1
}

// slot returns slot n of the set, modulo their number, or 0 if it has none.
func slot(set portset.Set, w shape, n uint64) int {
	total := 0
	for _, r := range set.Ranges() {
		total += w.slotsIn(r)
	}
	i := int(n % uint64(max(total, 1)))
	for _, r := range set.Ranges() {
		if i < w.slotsIn(r) {
			return w.roundUp(int(r.First)) + i*w.stride()
		}
		i -= w.slotsIn(r)
	}
	return 0
}

// stickyPort returns the place that a sticky request prefers. Users depend on
// the result across releases: it must never change.
func stickyPort(podKey, name string, pool portset.Set, w shape) int {
	sum := sha256.Sum256([]byte(podKey + "/" + name))
	return slot(pool, w, binary.BigEndian.Uint64(sum[:]))
}

// nextSlot returns the first slot of free at or after from that is clear of avoided,
// going on from the bottom if it reaches the top.
func nextSlot(free, avoided portset.Set, w shape, from int) (int, bool) {
	for _, from := range [...]int{from, 0} {
		for r, ok := free.Next(from); ok; r, ok = free.Next(from) {
			first := w.roundUp(int(r.First))
			if first < from {
				first += (from - first + w.stride() - 1) / w.stride() * w.stride()
			}
			if first+w.count-1 > int(r.Last) {
				from = int(r.Last) + 1
			} else if in, ok := avoided.Next(first); ok && int(in.First) < first+w.count {
				from = int(in.Last) + 1
			} else {
				return first, true
			}
		}
	}
	return 0, false
}
