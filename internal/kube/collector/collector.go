// Package collector paces Go's garbage collector. By default that runs each time the heap has doubled, which
// in a program with small caches is many times a second, and costs a fifth of its processor time.
package collector

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Pace says how far the heap may grow before the next collection: to whichever of the two is more.
type Pace struct {
	// MinHeap is in bytes. No more than a quarter of GOMEMLIMIT counts.
	MinHeap int64
	// MinPercent is the growth beyond what the last collection left, as in GOGC.
	MinPercent int
}

// Keep applies the pace for the rest of the process's life, unless the user has set GOGC.
func (p Pace) Keep() {
	if os.Getenv("GOGC") == "" {
		p.apply()
	}
}

// apply runs again after each collection.
func (p Pace) apply() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(p.percent(int64(live[0].Value.Uint64()), debug.SetMemoryLimit(-1)))
	runtime.AddCleanup(new(*byte), Pace.apply, p)
}

func (p Pace) percent(live, limit int64) int {
	const least = 4 << 20 // the runtime lets a smaller heap grow as if it were this large
	return max(p.MinPercent, int(100*min(p.MinHeap, limit/4)/max(live, least))-100)
}
