package allocator

import (
	"slices"
	"time"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// maxFreed bounds a node's memory of freed ports, however long the reuse delay is.
const maxFreed = 4096

// History is what a node remembers so as to reuse ports late. It only ranks
// ports that are free, so losing it at a restart is safe. It is not safe for
// concurrent use.
type History struct {
	// Seed decides where in each pool rotation starts.
	Seed uint32

	cursors map[string]int // by pool, the port after the last one given
	freed   []freed        // oldest first
}

type freed struct {
	ports     portset.Range
	protocols podports.Protocols
	at        time.Time
}

// Release notes that the holdings were given up at now, and forgets those given
// up more than keep before.
func (h *History) Release(holdings []podports.Holding, now time.Time, keep time.Duration) {
	for _, holding := range holdings {
		h.freed = append(h.freed, freed{holding.Ports, holding.Protocols, now})
	}
	stale := max(0, len(h.freed)-maxFreed)
	for stale < len(h.freed) && now.Sub(h.freed[stale].at) >= keep {
		stale++
	}
	h.freed = slices.Delete(h.freed, 0, stale)
}

// Resting returns the ports given up after since, the latest first.
func (h *History) Resting(since time.Time) []podports.Holding {
	var resting []podports.Holding
	for _, f := range slices.Backward(h.freed) {
		if !f.at.After(since) {
			break
		}
		resting = append(resting, podports.Holding{Ports: f.ports, Protocols: f.protocols})
	}
	return resting
}

// Advance moves rotation past the ports that Choose gave to d.
func (h *History) Advance(d *Demand, ports []podports.Assigned) {
	if h.cursors == nil {
		h.cursors = map[string]int{}
	}
	for _, p := range d.pools {
		for _, w := range p.wants {
			if _, prefers := d.Preferred(w.request); !prefers {
				h.cursors[p.Name] = ports[w.request].Port + w.count
			}
		}
	}
}

// cursor returns the port from which rotation goes on in a pool.
func (h *History) cursor(name string, pool portset.Set) int {
	if next, ok := h.cursors[name]; ok {
		return next
	}
	return slot(pool, shape{count: 1, align: 1}, uint64(h.Seed))
}
