package podports

import (
	"fmt"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"hostports.dev/scheduler/internal/ports/portset"
	_ "hostports.dev/scheduler/test/seeded"
)

var holders = []*v1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "a"}}, {ObjectMeta: metav1.ObjectMeta{UID: "b"}}, {ObjectMeta: metav1.ObjectMeta{UID: "c"}}}

func drawHolding(t *rapid.T) podHolding {
	first, pod := rapid.IntRange(1, 3).Draw(t, "port"), rapid.SampledFrom(holders).Draw(t, "pod")
	address := rapid.SampledFrom([]string{"", "", "::", "::1", "2001:db8::1", "192.0.2.1", "192.0.2.2"}).Draw(t, "address")
	if address != "" {
		protocol := rapid.SampledFrom([]Protocols{TCP, UDP}).Draw(t, "protocol")
		return podHolding{Holding{Ports: portset.Span(first, 1), Protocols: protocol, Address: netip.MustParseAddr(address)}, pod}
	}
	protocols := Protocols(rapid.IntRange(1, int(AllProtocols)).Draw(t, "protocols"))
	return podHolding{Holding{Ports: portset.Span(first, rapid.IntRange(1, 3).Draw(t, "count")), Protocols: protocols}, pod}
}

func TestClashesAreThoseOfAllPairs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held := rapid.SliceOfN(rapid.Custom(drawHolding), 0, 12).Draw(t, "held")
		got, want := sets.New[[2]podHolding](), sets.New[[2]podHolding]()
		for _, a := range held {
			for _, b := range held {
				if a.pod != b.pod && a.Overlaps(b.Holding) {
					want.Insert([2]podHolding{a, b})
				}
			}
		}
		forEachClash(held, func(mine, theirs podHolding) { got.Insert([2]podHolding{mine, theirs}) })
		if !got.Equal(want) {
			t.Fatalf("missed %v, and made up %v", want.Difference(got), got.Difference(want))
		}
	})
}

// BenchmarkClashScan has one port on many addresses. Ten times as many should take
// little more than ten times as long.
func BenchmarkClashScan(b *testing.B) {
	for _, count := range []int{2000, 20000} {
		b.Run(fmt.Sprint("addresses=", count), func(b *testing.B) {
			held, address := make([]podHolding, count), netip.MustParseAddr("2001:db8::1")
			for i := range held {
				held[i] = podHolding{Holding{Ports: portset.Span(80, 1), Protocols: TCP, Address: address}, holders[i%2]}
				address = address.Next()
			}
			for b.Loop() {
				forEachClash(held, func(mine, theirs podHolding) { b.Fatal(mine, " clashes with ", theirs) })
			}
		})
	}
}
