package livepools

import (
	"strings"
	"testing"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
)

// The chart's policy reads this format, also while an upgrade has changed only one of the two.
func TestSummaryFormat(t *testing.T) {
	got := summarize([]*pools.Pool{{Name: "low", Ports: portset.MustParse("1-4,256-511")}, {Name: "high", Ports: portset.MustParse("65535")}})
	want := "78" + strings.Repeat("0", 62) + ",+," + strings.Repeat("-,", 253) + strings.Repeat("0", 63) + "1"
	if got.Pools != "low=1-4,256-511 high=65535" || got.Bitmap != want {
		t.Errorf("the pools are %q, and the bitmap is %q", got.Pools, got.Bitmap)
	}
}
