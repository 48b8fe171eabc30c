package collector

import (
	"math"
	"testing"
)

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
