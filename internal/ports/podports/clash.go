package podports

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/portset"
)

// Clash is a port that a pod holds although another pod on its node holds it too.
type Clash struct {
	Pod, Other *v1.Pod
	// Port is what the two have in common.
	Port Holding
}

type podHolding struct {
	Holding
	pod *v1.Pod
}

// Clashes returns the overlaps among the pods of one node, each twice: once for each of its two pods.
func Clashes(pods []*v1.Pod) []Clash {
	held := make(map[*v1.Pod][]Holding, len(pods))
	for _, pod := range pods {
		held[pod], _ = Holdings(pod) // a pod with a damaged record still holds ports
	}
	return ClashesAmong(held)
}

// ClashesAmong is Clashes for a caller that has read what each pod holds.
func ClashesAmong(pods map[*v1.Pod][]Holding) (clashes []Clash) {
	var held []podHolding
	for pod, holdings := range pods {
		for _, h := range holdings {
			held = append(held, podHolding{h, pod})
		}
	}
	forEachClash(held, func(mine, theirs podHolding) {
		shared := portset.Range{First: max(mine.Ports.First, theirs.Ports.First), Last: min(mine.Ports.Last, theirs.Ports.Last)}
		clashes = append(clashes, Clash{mine.pod, theirs.pod, Holding{Ports: shared, Protocols: mine.Protocols & theirs.Protocols}})
	})
	return clashes
}

// forEachClash sorts the holdings. A pod can list one port on any number of addresses, so comparing all pairs would be too slow.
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
