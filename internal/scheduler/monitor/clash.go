package monitor

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/pkg/podports"
)

type claim struct {
	podports.Holding
	pod *v1.Pod
}

// forEachClash reports each overlap between two pods, once from either side. Nothing
// limits how many addresses a pod lists for one port, so those are not compared in pairs.
func forEachClash(claims []claim, report func(mine, theirs claim)) {
	// The addresses that cover others sort before those.
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.Ports.First, b.Ports.First), a.Address.Compare(b.Address), cmp.Compare(a.Protocols, b.Protocols), cmp.Compare(a.pod.UID, b.pod.UID))
	})
	claims = slices.Compact(claims)
	for i, a := range claims {
		// A claim on one address is static, and so of one port.
		onOneAddress := a.Address.IsValid() && !a.Address.IsUnspecified()
		for _, b := range claims[i+1:] {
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
