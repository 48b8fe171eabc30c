package pools

import (
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
	portpools "hostports.dev/scheduler/internal/ports/pools"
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
	table  *portpools.Table
	nodes  map[string]*allocator.Node
	byPool map[string]usage
}

func newTally(table *portpools.Table) *tally {
	return &tally{table: table, nodes: map[string]*allocator.Node{}, byPool: map[string]usage{}}
}

// under returns a tally of the same nodes under other pools.
func (t *tally) under(table *portpools.Table) *tally {
	next := newTally(table)
	for name, node := range t.nodes {
		next.set(name, node)
	}
	return next
}

// set replaces what is known of a node. nil says that the node is gone.
func (t *tally) set(name string, node *allocator.Node) {
	if last := t.nodes[name]; last != nil {
		t.add(last, -1)
		delete(t.nodes, name)
	}
	if node != nil {
		t.add(node, +1)
		t.nodes[name] = node
	}
}

// add counts a node in with the sign +1, and out again with -1.
func (t *tally) add(node *allocator.Node, sign int) {
	for _, pool := range t.table.Serving() {
		offered, taken, ok := node.Use(pool, podports.AllProtocols)
		if !ok {
			continue
		}
		u := t.byPool[pool.Name]
		u.nodes += sign
		u.capacity += sign * offered.Len()
		u.usedInAny += sign * taken.Len()
		for p := range podports.NumProtocols {
			used := offered.IntersectLen(node.Held(1 << p))
			u.used[p] += sign * used
			if used == offered.Len() {
				u.exhausted[p] += sign
			}
		}
		t.byPool[pool.Name] = u
	}
}
