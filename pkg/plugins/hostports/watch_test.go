package hostports

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/test/testenv"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// 100,000 pods live and die, a tenth of them in a failed bind, while 1,000 nodes are replaced.
func TestMemoryIsFlat(t *testing.T) {
	r := newRig(t, "20000-29999")
	live := func(nodes int) {
		for range nodes {
			node := r.addNode("node-" + r.nextVersion())
			var running []*v1.Pod
			for i := range 100 {
				// Half go to a node that stays, whose history must not grow either.
				name := []string{"n1", node.Name}[i%2]
				c := r.begin(r.pod("p: udp")).reserve(name)
				if i%10 < 1 {
					r.Unreserve(t.Context(), c.state, c.pod, name)
					r.must(r.cache.ForgetPod(logger, c.pod))
					continue
				}
				running = append(running, c.confirm())
				r.podWatch.Add(running[len(running)-1])
			}
			r.must(r.cache.RemoveNode(logger, node))
			r.nodeWatch.Delete(node)
			for _, pod := range running {
				r.must(r.cache.RemovePod(logger, pod))
				r.podWatch.Delete(pod)
			}
			r.clock.Step(time.Minute)
		}
		r.refresh()
	}
	live(50)
	before := liveHeap()
	live(1000)
	testenv.Eventually(t, func() error {
		// A node whose pods outlive it is dropped with the next node to go, and its view with the next cycle.
		spare := r.addNode("spare-" + r.nextVersion())
		r.must(r.cache.RemoveNode(logger, spare))
		r.nodeWatch.Delete(spare)
		r.fits("p: udp")
		if growth := liveHeap() - before; growth > 1<<20 {
			return fmt.Errorf("the heap grew by %d KiB, over 10 bytes a pod", growth>>10)
		}
		return nil
	})
}
