//go:build perf

package perf

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/test/testenv"
)

var (
	scaleNodes = flag.Int("nodes", 5000, "nodes of BenchmarkScale's full size")
	scalePods  = flag.Int("pods", 150_000, "pods at the end of BenchmarkScale's full size")
	scaleRate  = flag.Int("rate", 50, "pods a second with which BenchmarkScale measures the time from create to bind")
)

// BenchmarkScale binds pods in a cluster at Kubernetes' limits, and in one of a tenth of that size. Each of our pods has an
// assigned port, and the stock cluster's have no host port. It measures the time on the clock, so the clusters take turns.
func BenchmarkScale(b *testing.B) {
	if *scaleNodes < 10 || *scalePods < 5000 || *scaleRate < 1 || *repeats > 10 {
		b.Fatal("use at least -nodes=10, -pods=5000 and -rate=1, and at most -repeats=10")
	}
	b.Run("tenth", func(b *testing.B) { measureScale(b, *scaleNodes/10, *scalePods/10) })
	b.Run("full", func(b *testing.B) { measureScale(b, *scaleNodes, *scalePods) })
}

func measureScale(b *testing.B, nodes, pods int) {
	// A burst grows with the cluster, as does the time between two garbage collections. In a burst,
	// a pod's wait would only measure the queue, so that is measured with pods that come at a steady rate.
	burst, paced := pods/50, min(500, pods/30)
	standing := pods - *repeats*(2*burst+paced)
	p := pair{populate(newStock(b), nodes, standing), populate(newInstalled(b), nodes, standing)}
	for repeat := range *repeats {
		for turn := range p {
			c := p[(turn+repeat)%len(p)]
			pod := func(int) *v1.Pod {
				if c.installed {
					return testenv.Pod(namespace, "", "game: tcp")
				}
				return testenv.Pod(namespace, "")
			}
			for _, c := range p {
				c.awaitRest()
			}
			c.bind(batch{name: fmt.Sprint("burst-", repeat), pods: burst, pod: pod}).report(b, c.name(), repeat)
			c.awaitRest()
			c.bind(batch{name: fmt.Sprint("queued-", repeat), pods: burst, queued: true, pod: pod}).report(b, "queued/"+c.name(), repeat)
			c.awaitRest()
			waits := c.bind(batch{name: fmt.Sprint("paced-", repeat), pods: paced, interval: time.Second / time.Duration(*scaleRate), pod: pod}).waits
			report(b, "p99/"+c.name(), repeat, waits[(len(waits)*99+99)/100-1].Seconds(), "s")
		}
	}
	for _, c := range p {
		programs := c.programs()
		for _, name := range slices.Sorted(maps.Keys(programs)) {
			report(b, "memory/"+name+"/"+c.name(), 0, peakMiB(b, programs[name]), "MiB")
		}
	}
}

// populate writes the standing pods straight to etcd. Then it starts the controller and the scheduler, and reports how long each takes to serve.
func populate(c bench, nodes, pods int) cluster {
	if c.installed {
		c.controller.Shutdown()
	}
	c.addNodes(nodes, 1)
	c.storePods(pods, func(i int) *v1.Pod { return runningPod(i, nodes, "game", c.installed) })
	c.awaitIdle(scheduler{Process: c.APIServers[0].Process})
	if c.installed {
		start := time.Now()
		c.controller = c.RunInstalledController(c.b)
		report(c.b, "start/controller/ours", 0, time.Since(start).Seconds(), "s")
		c.awaitIdle(scheduler{Process: c.APIServers[0].Process})
	}
	started, start := c.startScheduler(), time.Now()
	c.ordinaryWait()
	report(c.b, "start/scheduler/"+c.name(), 0, time.Since(start).Seconds(), "s")
	return cluster{c, started}
}
