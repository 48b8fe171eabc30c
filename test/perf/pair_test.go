//go:build perf

package perf

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

var profiles = flag.String("profiles", "", "a directory for CPU profiles of the API servers")

// pair is a stock cluster and an installed one, each with its scheduler. They are
// given their work at the same time, so that both meet the same machine.
type pair [2]cluster

type cluster struct {
	bench
	scheduler scheduler
}

func newPair(b *testing.B, nodes, pools, portsEach int, helmFlags ...string) (p pair) {
	for i, c := range []bench{newStock(b), newInstalledWith(b, helmFlags...)} {
		c.addNodes(nodes, 1)
		if c.installed {
			c.addPools(pools, portsEach)
			c.controller.AwaitMetrics(b, `queue_depth{loop="capacity"} 0`)
		}
		p[i].bench, p[i].scheduler = c, c.runScheduler()
	}
	p.awaitIdle()
	return p
}

func (p pair) awaitIdle() {
	for _, c := range p {
		c.awaitIdle(c.scheduler)
	}
}

// create makes n pods in each cluster, in turns.
func (p pair) create(n int, pod func(c bench) *v1.Pod) {
	p[0].each(2*n, func(ctx context.Context, i int) error {
		c := p[i%2].bench
		pod := pod(c)
		pod.GenerateName = "pod-"
		_, err := c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
}

func (p pair) awaitBound() {
	for _, c := range p {
		c.awaitBound()
	}
	time.Sleep(time.Second) // for the last events
}

// reportCPU reports the processor time that work takes in each cluster, for each of its pods.
func (p pair) reportCPU(name string, repeat, pods int, work func()) {
	b := p[0].b
	var before [2][4]time.Duration
	used := func(i int) [4]time.Duration {
		times := [4]time.Duration{cpu(b, p[i].APIServers[0].Process), cpu(b, p[i].EtcdMembers[0].Process), cpu(b, p[i].scheduler.Process)}
		if p[i].installed {
			times[3] = cpu(b, p[i].controller.Process)
		}
		return times
	}
	for i, c := range p {
		if before[i] = used(i); *profiles != "" {
			defer c.profile(fmt.Sprint(name, "-", c.name(), "-", repeat))()
		}
	}
	work()
	for i, after := range [...][4]time.Duration{used(0), used(1)} {
		total := 0.0
		for j, process := range []string{"apiserver", "etcd", "scheduler", "controller"} {
			seconds := (after[j] - before[i][j]).Seconds() / float64(pods)
			total += seconds
			report(b, name+"/"+process+"/"+p[i].name(), repeat, seconds, "s")
		}
		report(b, name+"/all/"+p[i].name(), repeat, total, "s")
	}
}

// profile starts a five-second profile of the API server, which save writes to a file.
func (c bench) profile(name string) (save func()) {
	var data []byte
	done := make(chan error)
	go func() {
		var err error
		data, err = c.Client.CoreV1().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", "5").DoRaw(c.b.Context())
		done <- err
	}()
	return func() {
		testenv.Must(c.b, <-done)
		testenv.Must(c.b, os.WriteFile(filepath.Join(*profiles, name+".prof"), data, 0o600))
	}
}
