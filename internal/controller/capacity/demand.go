package capacity

import (
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/resources"
)

// demand knows which resources pods request. A resource stays in demand for a while
// after its last pod, so that a pod which comes and goes does not have every node patched each time.
type demand struct {
	clock  clock.PassiveClock
	linger time.Duration

	mu    sync.Mutex
	pods  map[v1.ResourceName]int
	until map[v1.ResourceName]time.Time
}

func newDemand(clock clock.PassiveClock, linger time.Duration) *demand {
	return &demand{clock: clock, linger: linger, pods: map[v1.ResourceName]int{}, until: map[v1.ResourceName]time.Time{}}
}

// add counts a pod in, and returns those of its resources that were not in demand.
func (d *demand) add(requested resources.Counts) (risen []v1.ResourceName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name := range requested {
		if d.pods[name] == 0 && !d.clock.Now().Before(d.until[name]) {
			risen = append(risen, name)
		}
		d.pods[name]++
	}
	return risen
}

// remove counts a pod out.
func (d *demand) remove(requested resources.Counts) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.clock.Now()
	for name := range requested {
		d.pods[name]--
		if d.pods[name] == 0 {
			delete(d.pods, name)
			maps.DeleteFunc(d.until, func(_ v1.ResourceName, until time.Time) bool { return until.Before(now) })
			d.until[name] = now.Add(d.linger)
		}
	}
}

// lasts returns how long the resource is sure to stay in demand, or 0 if it is not in demand.
func (d *demand) lasts(name v1.ResourceName) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pods[name] > 0 {
		return d.linger
	}
	return max(d.until[name].Sub(d.clock.Now()), 0)
}
