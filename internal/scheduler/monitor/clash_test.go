package monitor

import (
	"fmt"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/pkg/portset"
	_ "hostports.dev/scheduler/test/seeded"
)

var claimants = []*v1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "a"}}, {ObjectMeta: metav1.ObjectMeta{UID: "b"}}, {ObjectMeta: metav1.ObjectMeta{UID: "c"}}}

func drawClaim(t *rapid.T) claim {
	first, pod := rapid.IntRange(1, 3).Draw(t, "port"), rapid.SampledFrom(claimants).Draw(t, "pod")
	address := rapid.SampledFrom([]string{"", "", "::", "::1", "2001:db8::1", "192.0.2.1", "192.0.2.2"}).Draw(t, "address")
	if address != "" {
		protocol := rapid.SampledFrom([]podports.Protocols{podports.TCP, podports.UDP}).Draw(t, "protocol")
		return claim{podports.Holding{Ports: portset.Span(first, 1), Protocols: protocol, Address: netip.MustParseAddr(address)}, pod}
	}
	protocols := podports.Protocols(rapid.IntRange(1, int(podports.AllProtocols)).Draw(t, "protocols"))
	return claim{podports.Holding{Ports: portset.Span(first, rapid.IntRange(1, 3).Draw(t, "count")), Protocols: protocols}, pod}
}

func TestClashesAreThoseOfAllPairs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claims := rapid.SliceOfN(rapid.Custom(drawClaim), 0, 12).Draw(t, "claims")
		got, want := sets.New[[2]claim](), sets.New[[2]claim]()
		for _, a := range claims {
			for _, b := range claims {
				if a.pod != b.pod && a.Overlaps(b.Holding) {
					want.Insert([2]claim{a, b})
				}
			}
		}
		forEachClash(claims, func(mine, theirs claim) { got.Insert([2]claim{mine, theirs}) })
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
			claims, address := make([]claim, count), netip.MustParseAddr("2001:db8::1")
			for i := range claims {
				claims[i] = claim{podports.Holding{Ports: portset.Span(80, 1), Protocols: podports.TCP, Address: address}, claimants[i%2]}
				address = address.Next()
			}
			for b.Loop() {
				forEachClash(claims, func(mine, theirs claim) { b.Fatal(mine, " clashes with ", theirs) })
			}
		})
	}
}
