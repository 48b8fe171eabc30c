package monitor

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// podHolding is a holding and the pod that has it.
type podHolding struct {
	podports.Holding
	pod *v1.Pod
}

// forEachClash reports each overlap between two pods twice, once for each pod. A pod
// can list one port on any number of addresses, so comparing all pairs would be too slow.
func forEachClash(held []podHolding, report func(mine, theirs podHolding)) {
	// For each port, wildcard addresses sort before the single addresses that they cover.
	slices.SortFunc(held, func(a, b podHolding) int {
		return cmp.Or(cmp.Compare(a.Ports.First, b.Ports.First), a.Address.Compare(b.Address), cmp.Compare(a.Protocols, b.Protocols), cmp.Compare(a.pod.UID, b.pod.UID))
	})
	held = slices.Compact(held)
	for i, a := range held {
		// Only a static port has a single address, and it is one port wide. All that
		// can overlap it further on has the same port and address.
		onOneAddress := a.Address.IsValid() && !a.Address.IsUnspecified()
		for _, b := range held[i+1:] {
			if b.Ports.First > a.Ports.Last || onOneAddress && b.Address != a.Address {
				break
			}
			if a.pod != b.pod && a.Overlaps(b.Holding) {
				report(a, b)
				report(b, a)
			}
		}
	}
}
