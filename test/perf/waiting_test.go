//go:build perf

package perf

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/test/testenv"
)

// maxBackoff is kube-scheduler's. A pod that was refused more recently is retried behind all others.
const maxBackoff = 10 * time.Second

// BenchmarkWaiting is what 2,000 pods that wait for a port on 500 nodes cost an ordinary pod:
// when one port comes free, after changes that cannot help, and after a change of leader.
// It measures the time on the clock, so the clusters take turns.
func BenchmarkWaiting(b *testing.B) {
	p := newPair(b, 500, 2, 1)
	p.create(500, onePortPerNode)
	p.awaitBound()
	p.create(2000, onePortPerNode)
	for repeat := range *repeats {
		p.awaitIdle()
		time.Sleep(maxBackoff)
		for _, c := range p {
			holders, err := c.Client.CoreV1().Pods(namespace).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + nodeName(repeat)})
			testenv.Must(b, err)
			c.Delete(b, &holders.Items[0])
			report(b, "freed/"+c.name(), repeat, c.ordinaryWait().Seconds(), "s")
			c.awaitIdle(c.scheduler)
		}
		report(b, "unhelpful/ours", repeat, p[1].retriesInVain(repeat), "retries")
		for i := range p {
			report(b, "takeover/"+p[i].name(), repeat, p[i].takeOver().Seconds(), "s")
			p.awaitIdle()
		}
	}
}

// retriesInVain makes four changes that cannot help the waiting pods, and counts how many are refused again.
func (c *cluster) retriesInVain(repeat int) float64 {
	b, ctx := c.b, c.b.Context()
	refusals := func() (sum float64) {
		for _, sample := range c.metric(c.scheduler.config, "scheduler_schedule_attempts_total") {
			if sample.Metric["result"] == "unschedulable" {
				sum += float64(sample.Value)
			}
		}
		return sum
	}
	other := c.Bound(b, c.Create(b, testenv.Pod(namespace, "other", "game: udp,pool=pool-1")))
	before := refusals()
	if before < 1900 {
		b.Fatalf("the scheduler counts only %v refusals", before)
	}
	c.Delete(b, other)
	_, err := c.api().Pools().Patch(ctx, "pool-1", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"ports":"2001-%d"}}`, 2002+repeat), metav1.PatchOptions{})
	testenv.Must(b, err)
	label := fmt.Appendf(nil, `{"metadata":{"labels":{"unread":"%d"}}}`, repeat)
	_, err = c.Client.CoreV1().Nodes().Patch(ctx, nodeName(0), types.MergePatchType, label, metav1.PatchOptions{})
	testenv.Must(b, err)
	_, err = c.Client.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, label, metav1.PatchOptions{})
	testenv.Must(b, err)
	c.awaitIdle(c.scheduler)
	return refusals() - before
}

// hardPackings almost fit beside the ports of BenchmarkPacking, and only a search shows that they do not.
var hardPackings = [][]string{
	{"a: udp,count=1130", "b: udp,count=111", "c: udp,count=1847", "d: udp,count=393,align=2", "e: udp,count=1681",
		"f: udp,count=262,align=64", "g: udp,count=810", "h: udp,count=709,align=2", "i: udp,count=1437", "j: udp,count=1413,align=64"},
	{"a: tcp+udp,count=82,align=2", "b: udp,count=1119", "c: udp,count=745", "d: udp+sctp,count=1073,align=2", "e: udp,count=731",
		"f: udp,count=2578,align=64", "g: udp+sctp,count=1096,align=2", "h: tcp,count=2417,align=2", "i: tcp+sctp,count=1859", "j: udp,count=2158"},
}

// BenchmarkPacking is an ordinary pod's wait behind twenty that fit on none of 500 nodes, counted
// from the creation of the twenty. First the nodes are alike, and then each differs from the next.
func BenchmarkPacking(b *testing.B) {
	c := newInstalled(b)
	c.addNodes(500, 1)
	hold := func(name string, ports func(node int32) []int32) {
		c.addPods(500, func(i int) *v1.Pod {
			pod := testenv.Pod(namespace, fmt.Sprint(name, "-", i))
			pod.Spec.NodeName = nodeName(i)
			for _, port := range ports(int32(i)) {
				testenv.WithHostPort(pod, "", port, v1.ProtocolUDP)
			}
			return pod
		})
	}
	hold("common", func(int32) []int32 { return []int32{21500, 24200, 26100, 28700} })
	scheduler := c.runScheduler()
	measure := func(name string, requests ...[]string) {
		for repeat := range *repeats {
			c.awaitIdle(scheduler)
			start, prefix := time.Now(), fmt.Sprint(name, "-", repeat, "-")
			c.addPods(20, func(i int) *v1.Pod {
				return testenv.Pod(namespace, fmt.Sprint(prefix, i), requests[i%len(requests)]...)
			})
			c.Bound(b, c.Create(b, testenv.Pod(namespace, prefix+"ordinary")))
			report(b, name, repeat, time.Since(start).Seconds(), "s")
			for i := range 20 {
				c.Delete(b, c.Pending(b, testenv.Pod(namespace, fmt.Sprint(prefix, i)), "enough free ports"))
			}
		}
	}
	measure("plain", []string{"a: udp,count=5000"})
	measure("alike", hardPackings...)
	hold("own", func(node int32) []int32 { return []int32{29999 - node%20} })
	measure("different", hardPackings...)
}
