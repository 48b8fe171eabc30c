package collector

import (
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestThePaceFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	Pace{MinHeap: 16 << 20, MinPercent: 77}.Keep()
	await := func(want uint64) {
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			runtime.GC()
			metrics.Read(percent)
			return percent[0].Value.Uint64() == want, nil
		}); err != nil {
			t.Fatalf("the heap may grow by %d%%, want %d%%", percent[0].Value.Uint64(), want)
		}
	}
	large := make([]byte, 32<<20)
	await(77)
	runtime.KeepAlive(large)
	await(300)
}

func TestPercent(t *testing.T) {
	const mebibyte, none = 1 << 20, math.MaxInt64
	for name, c := range map[string]struct {
		live, limit int64
		want        int
	}{
		"at the start":   {0, none, 3100},
		"a small heap":   {32 * mebibyte, none, 300},
		"a large heap":   {512 * mebibyte, none, 100},
		"a tight limit":  {32 * mebibyte, 128 * mebibyte, 100},
		"a looser limit": {32 * mebibyte, 384 * mebibyte, 200},
	} {
		if got := (Pace{MinHeap: 128 * mebibyte, MinPercent: 100}).percent(c.live, c.limit); got != c.want {
			t.Errorf("%s: the heap may grow by %d%%, want %d%%", name, got, c.want)
		}
	}
}
