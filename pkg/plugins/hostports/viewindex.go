package hostports

import (
	"math/bits"
	"sync"

	"hostports.dev/scheduler/pkg/allocator"
)

// viewIndex is a shortcut to a view by its generation, which no two nodes share.
// Filter's cost is mostly cache misses: finding a glance takes one here, two in a
// Go map, and several by the node's name.
//
// Like the scheduler's snapshot, it is read without a lock and changes only between
// the Filters of one pod and those of the next. Until then a new view is missing, and
// a forgotten one may refuse for a reservation that has been dropped. That strands no
// pod: the scheduler goes on to remove the assumed pod, which wakes those that wait.
type viewIndex struct {
	slots []viewSlot // a hash table, at most a third full

	mu      sync.Mutex
	pending []viewChange
	views   int // once the pending changes are made
}

// viewSlot fills one cache line. It is zero while free.
type viewSlot struct {
	generation int64
	glance     allocator.Glance
	view       *view
}

// viewChange has no before for a node's first view, and no after for a forgotten one.
type viewChange struct{ before, after *view }

// reach is how far from its hash a view may be. One that finds no slot is left out.
const reach = 8

// near returns the slots that a generation can be in.
func (x *viewIndex) near(generation int64) []viewSlot {
	// Fibonacci hashing: identical nodes that fill in turn have generations a fixed stride apart.
	first, _ := bits.Mul64(uint64(generation)*0x9e3779b97f4a7c15, uint64(len(x.slots)-reach))
	return x.slots[first:][:reach]
}

// find returns the slot of a generation, or nil. update must have run once.
func (x *viewIndex) find(generation int64) *viewSlot {
	slots := x.near(generation)
	for i := range slots {
		if slots[i].generation == generation {
			return &slots[i]
		}
	}
	return nil
}

func (x *viewIndex) insert(v *view) {
	slots := x.near(v.generation)
	for i := range slots {
		if slots[i].view == nil {
			slots[i] = viewSlot{v.generation, v.Glance(), v}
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

// update must not run beside a Filter.
func (x *viewIndex) update() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if old := x.slots; len(old) < 3*x.views+reach {
		x.slots = make([]viewSlot, 4*x.views+reach)
		for i := range old {
			if old[i].view != nil {
				x.insert(old[i].view)
			}
		}
	}
	for _, change := range x.pending {
		if change.before != nil {
			if slot := x.find(change.before.generation); slot != nil {
				*slot = viewSlot{}
			}
		}
		if change.after != nil {
			x.insert(change.after)
		}
	}
	x.pending = nil
}
