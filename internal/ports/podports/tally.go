package podports

import (
	"cmp"
	"maps"
	"slices"
)

// MaxTallied is how many of one namespace's ports a Tally lists, so that one pod with a whole pool as its static ports does not close that pool on every node.
const MaxTallied = 100

// Tally counts how often the ports that our scheduler has to stay away from are declared. It is not safe for concurrent use.
type Tally struct {
	counts map[string]map[Holding]int // by namespace
	listed []Holding                  // nil when it is outdated
}

// Add changes each port's count by n. It drops the ports' addresses, because an assigned port is on every address.
func (t *Tally) Add(namespace string, ports []Holding, n int) {
	if t.counts == nil {
		t.counts = map[string]map[Holding]int{}
	}
	if t.counts[namespace] == nil {
		t.counts[namespace] = map[Holding]int{}
	}
	counts := t.counts[namespace]
	for _, port := range ports {
		port = Holding{Ports: port.Ports, Protocols: port.Protocols}
		before := counts[port]
		if counts[port] += n; before+n <= 0 {
			delete(counts, port)
		}
		if before == 0 || before+n == 0 {
			t.listed = nil
		}
	}
	if len(counts) == 0 {
		delete(t.counts, namespace)
	}
}

// List returns each namespace's most common ports, and of equally common ones the lowest. The caller must not change the slice.
func (t *Tally) List() []Holding {
	if t.listed == nil {
		for _, counts := range t.counts {
			ports := slices.SortedFunc(maps.Keys(counts), func(a, b Holding) int {
				return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Ports.First, b.Ports.First), cmp.Compare(a.Protocols, b.Protocols))
			})
			t.listed = append(t.listed, ports[:min(len(ports), MaxTallied)]...)
		}
	}
	return t.listed
}
