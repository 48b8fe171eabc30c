package portcache

import (
	"math/bits"
	"sync"

	"hostports.dev/scheduler/internal/ports/allocator"
)

// viewIndex finds a view by its generation, which no two nodes share. Fit's cost is
// mostly cache misses: a node's outline takes one here, two in a Go map, and several by name.
//
// It is read without a lock, so changes wait for the next Begin. Until then a new view is
// missing, and a forgotten one may refuse for a reservation that has been dropped. That
// strands no pod: the scheduler goes on to remove the assumed pod, which wakes those that wait.
type viewIndex struct {
	buckets []bucket // at most a third are in use

	mu      sync.Mutex
	pending []viewChange
	views   int // once the pending changes are made
}

// bucket fills one cache line. It is zero while free.
type bucket struct {
	generation int64
	outline    allocator.Outline
	view       *view
}

// viewChange has no before for a node's first view, and no after for a forgotten one.
type viewChange struct{ before, after *view }

// reach is how far from its hash a view may be. One that finds no bucket is left out.
const reach = 8

// near returns the buckets that a generation can be in.
func (x *viewIndex) near(generation int64) []bucket {
	// Fibonacci hashing: identical nodes that fill in turn have generations a fixed stride apart.
	first, _ := bits.Mul64(uint64(generation)*0x9e3779b97f4a7c15, uint64(len(x.buckets)-reach))
	return x.buckets[first:][:reach]
}

// find returns the bucket of a generation, or nil. update must have run once.
func (x *viewIndex) find(generation int64) *bucket {
	buckets := x.near(generation)
	for i := range buckets {
		if buckets[i].generation == generation {
			return &buckets[i]
		}
	}
	return nil
}

func (x *viewIndex) insert(v *view) {
	buckets := x.near(v.generation)
	for i := range buckets {
		if buckets[i].view == nil {
			buckets[i] = bucket{v.generation, v.Outline(), v}
			return
		}
	}
}

// replace notes a change for the next update.
func (x *viewIndex) replace(before, after *view) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pending = append(x.pending, viewChange{before, after})
	if before == nil {
		x.views++
	} else if after == nil {
		x.views--
	}
}

// update must not run beside a Fit.
func (x *viewIndex) update() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if old := x.buckets; len(old) < 3*x.views+reach {
		x.buckets = make([]bucket, 4*x.views+reach)
		for i := range old {
			if old[i].view != nil {
				x.insert(old[i].view)
			}
		}
	}
	for _, change := range x.pending {
		if change.before != nil {
			if b := x.find(change.before.generation); b != nil {
				*b = bucket{}
			}
		}
		if change.after != nil {
			x.insert(change.after)
		}
	}
	x.pending = nil
}
