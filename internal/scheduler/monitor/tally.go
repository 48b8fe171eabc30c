package monitor

import (
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
)

// usage is one pool's use, summed over the nodes that offer it.
type usage struct {
	nodes, capacity int
	usedInAny       int
	used, exhausted [podports.NumProtocols]int
}

// tally is the use of the pools of one table. It is kept from report to
// report, so that a report costs only as much as nodes have changed.
type tally struct {
	table *pools.Table
	usage []usage // in the order of table.Serving
}

func newTally(table *pools.Table, surveys map[string]*survey) *tally {
	t := &tally{table, make([]usage, len(table.Serving()))}
	for _, node := range surveys {
		t.add(node, +1)
	}
	return t
}

// add counts a node in with the sign +1, and out again with -1. A nil node counts for nothing.
func (t *tally) add(node *survey, sign int) {
	if node == nil {
		return
	}
	inAny := node.Held(podports.AllProtocols)
	for i, pool := range t.table.Serving() {
		offered, ok := node.Offered(pool)
		if !ok {
			continue
		}
		u, capacity := &t.usage[i], offered.Len()
		u.nodes += sign
		u.capacity += sign * capacity
		u.usedInAny += sign * offered.IntersectLen(inAny)
		for p := range podports.NumProtocols {
			used := offered.IntersectLen(node.Held(1 << p))
			if u.used[p] += sign * used; used == capacity {
				u.exhausted[p] += sign
			}
		}
	}
}

// byPool returns the use of each serving pool, by its name.
func (t *tally) byPool() map[string]usage {
	byPool := make(map[string]usage, len(t.usage))
	for i, pool := range t.table.Serving() {
		byPool[pool.Name] = t.usage[i]
	}
	return byPool
}
