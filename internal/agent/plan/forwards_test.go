package plan

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

func singles(forwards []Forward) map[Forward]bool {
	all := map[Forward]bool{}
	for _, f := range forwards {
		for port := int(f.Ports.First); port <= int(f.Ports.Last); port++ {
			all[Forward{f.Protocol, portset.Span(port, 1), f.TargetOf(port)}] = true
		}
	}
	return all
}

// The kernel lists single ports in no order, and they must merge to what was planned.
func TestMergeKeepsEveryPortInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var ports []Forward
		for port := portset.MaxPort - 20; port <= portset.MaxPort; port++ {
			for _, protocol := range []podports.Protocols{podports.TCP, podports.UDP} {
				address := netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(2))})
				ports = append(ports, Forward{protocol, portset.Span(port, 1), netip.AddrPortFrom(address, uint16(port-random.IntN(2)))})
			}
		}
		merged := Merge(slices.Clone(ports))
		if !maps.Equal(singles(merged), singles(ports)) {
			t.Fatalf("%v merged to %v", ports, merged)
		}
		ports = append(ports, ports[random.IntN(len(ports))]) // a listing can repeat an element
		random.Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
		if again := Merge(ports); !slices.Equal(again, merged) || again.Without(merged) != nil {
			t.Fatalf("in another order, %v merged to %v", merged, again)
		}
	}
}

func TestCoversAgreesWithSinglePorts(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	forward := func(protocol podports.Protocols, first, count int) Forward {
		address := netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(2))})
		return Forward{protocol, portset.Span(first, count), netip.AddrPortFrom(address, uint16(first+random.IntN(2)))}
	}
	outcomes := map[bool]int{}
	for range 5000 {
		var runs []Forward
		for first := 2; first < 11; first += 3 {
			runs = append(runs, forward(podports.TCP, first, 2+random.IntN(2)), forward(podports.UDP, first, 3))
		}
		have, wanted, want := singles(runs), forward(1<<random.IntN(3), 1+random.IntN(11), 1+random.IntN(4)), true
		for single := range singles([]Forward{wanted}) {
			want = want && have[single]
		}
		if merged := Merge(runs); merged.Covers(wanted) != want {
			t.Fatalf("%v covers %v: want %t", merged, wanted, want)
		}
		outcomes[want]++
	}
	if outcomes[true] < 100 {
		t.Errorf("too few cases were covered: %v", outcomes)
	}
}
