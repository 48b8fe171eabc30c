//go:build perf

package perf

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/controlplane"
	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/test/testenv"
)

var (
	startNodes   = flag.Int("start.nodes", 5000, "nodes in BenchmarkStart, with 30 pods each")
	startRepeats = flag.Int("start.repeats", 30, "times that BenchmarkStart starts each scheduler")
)

// BenchmarkStart is the time from starting a scheduler process to its first bind,
// leader election included, in a cluster whose pods all hold an assigned port.
func BenchmarkStart(b *testing.B) {
	c := newBench(b)
	c.addNodes(*startNodes, 1)
	c.each(*startNodes*30, func(ctx context.Context, i int) error {
		pods := c.Client.CoreV1().Pods(namespace)
		pod, err := pods.Create(ctx, testenv.Pod(namespace, fmt.Sprint("holder-", i), "game: udp"), metav1.CreateOptions{})
		if err != nil {
			return err
		}
		binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Name: nodeName(i / 30)}}
		requests, _ := podports.Requests(pod) // it is valid
		binding.Annotations, err = podports.BindingAnnotations(pod, binding.Target.Name, podports.Addresses{Preferred: "192.0.2.1"}, requests, []podports.Assigned{requests[0].Assign(20000 + i%30*333)})
		if err != nil {
			return err
		}
		return pods.Bind(ctx, binding, metav1.CreateOptions{})
	})

	variants := []struct {
		name     string
		requests []string
		run      func(flags ...string) *controlplane.Process
	}{
		{"stock", nil, c.runStock},
		{"ours", []string{"game: udp"}, func(flags ...string) *controlplane.Process { return c.runOurs("20000-29999", flags...) }},
	}
	for repeat := range *startRepeats {
		slices.Reverse(variants)
		for _, variant := range variants {
			b.Run(fmt.Sprintf("%s/repeat=%d", variant.name, repeat), func(b *testing.B) {
				name := fmt.Sprint(variant.name, repeat)
				pod := c.Create(b, testenv.Pod(namespace, name, variant.requests...))
				// The API server would otherwise collect its garbage during every second start, and add seconds to it.
				_, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(b.Context())
				testenv.Must(b, err)
				scheduler := variant.run("--leader-elect", "--leader-elect-resource-name="+name)
				defer scheduler.Stop()
				start := time.Now()
				c.Bound(b, pod)
				b.ReportMetric(time.Since(start).Seconds(), "s")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
