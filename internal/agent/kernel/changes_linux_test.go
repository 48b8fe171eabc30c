package kernel

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// test/e2e/node checks the same encodings against a kernel and nft.
func TestOnlyDifferencesAreWritten(t *testing.T) {
	forward := func(protocol podports.Protocols, first, count int, target string) plan.Forward {
		return plan.Forward{Protocol: protocol, Ports: portset.Span(first, count), Target: netip.MustParseAddrPort(target)}
	}
	service := func(address string) plan.ServicePort {
		return plan.ServicePort{Protocol: podports.TCP, Address: netip.MustParseAddrPort(address)}
	}
	have := contentsFor(plan.Merge([]plan.Forward{
		forward(podports.TCP, 100, 50, "10.0.0.1:100"), forward(podports.UDP, 2, 1, "10.0.0.2:80"), forward(podports.TCP, 3, 1, "10.0.0.2:81"),
	}), []plan.ServicePort{service("10.96.0.1:3"), service("10.96.0.1:101")})
	want := contentsFor(plan.Merge([]plan.Forward{
		forward(podports.TCP, 101, 49, "10.0.0.1:101"), forward(podports.UDP, 2, 1, "10.0.0.1:90"), forward(podports.SCTP, 4, 1, "[fd00::1]:80"),
	}), []plan.ServicePort{service("10.96.0.1:101"), service("10.96.0.2:102")})

	var got []string
	for e := range have.changesTo(want).edits() {
		verb := map[[2]bool]string{{false, true}: "add", {true, false}: "remove", {true, true}: "replace"}[[2]bool{e.remove, e.add}]
		got = append(got, fmt.Sprintf("%s %s %x:%x", verb, e.set, e.key, e.value))
	}
	// Within these groups, the order is that of a map.
	for _, group := range [][]string{got[:2], got[4:6], got[6:8], got[8:11]} {
		slices.Sort(group)
	}
	if diff := cmp.Diff([]string{
		"add guarded4 0a0000011100000000020000:",
		"add guarded6 fd0000000000000000000000000000018400000000040000:",
		"add hairpin6 fd000000000000000000000000000001fd000000000000000000000000000001:",
		"add services4 0a6000020600000000660000:",
		"add ports6 8400000000040000:fd00000000000000000000000000000100500000",
		"replace ports4 1100000000020000:0a000001005a0000",
		"remove ports4 0600000000030000:",
		"remove ports4 0600000000640000:",
		"remove guarded4 0a0000010600000000640000:",
		"remove guarded4 0a0000020600000000030000:",
		"remove guarded4 0a0000021100000000020000:",
		"remove hairpin4 0a0000020a000002:",
		"remove services4 0a6000010600000000030000:",
	}, got); diff != "" {
		t.Error(diff)
	}
}
