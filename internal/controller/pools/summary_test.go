package pools

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/controller/looptest"
	portpools "hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// The chart's policy reads this format, also while an upgrade has changed only one of the two.
func TestSummaryFormat(t *testing.T) {
	got := summarize([]*portpools.Pool{{Name: "low", Ports: portset.MustParse("1-4,256-511")}, {Name: "high", Ports: portset.MustParse("65535")}})
	want := "78" + strings.Repeat("0", 62) + ",+," + strings.Repeat("-,", 253) + strings.Repeat("0", 63) + "1"
	if got.Pools != "low=1-4,256-511 high=65535" || got.Bitmap != want {
		t.Errorf("the pools are %q, and the bitmap is %q", got.Pools, got.Bitmap)
	}
}

func TestSummaryFollowsThePools(t *testing.T) {
	r := looptest.New(t, looptest.Pool("a", "7000"), looptest.Pool("overlaps", "7000-7001"))
	s := newSummarizer(r.Env)
	expect := func(pools string, stale float64, writes int) {
		t.Helper()
		result, err := s.reconcile(t.Context(), all{})
		stored := &v1alpha1.HostPortPoolSummary{ObjectMeta: metav1.ObjectMeta{Name: summaryName}}
		r.Read(stored)
		if got := r.Metric("hostports_pool_summary_stale"); stored.Pools != pools || got != stale || r.Writes != writes || err == nil && result.RequeueAfter == 0 {
			t.Errorf("got %q, stale %v, %d writes, %v and %v; want %q, %v and %d", stored.Pools, got, r.Writes, result, err, pools, stale, writes)
		}
	}
	expect("a=7000", 0, 1)
	expect("a=7000", 0, 1)
	r.Must(r.Client.Create(t.Context(), looptest.Pool("b", "8000")))
	r.Refusal = errors.New("forbidden")
	expect("a=7000", 1, 2)
	r.Refusal = nil
	expect("a=7000 b=8000", 0, 3)
}
