//go:build perf

package perf

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// The workload of BenchmarkStranded: 20 nodes in 4 groups, and 180 pods that each
// select a group and want 2 to 4 UDP ports. That is 90% of a pool of 30. In each
// round a quarter of the pods are replaced.
const (
	strandedNodes, strandedGroups = 20, 4
	strandedPods, strandedRounds  = 180, 5
	firstPort                     = 20000
)

// picker is the baseline. Like an allocator that runs at admission, it picks
// numbers before the node is known, and leaves placement to NodePorts. It picks
// those that the fewest live pods have, which is the best that it can know, and
// breaks ties at random.
type picker struct {
	users  []int // by port
	random *rand.Rand
}

func (p *picker) pick(pod *v1.Pod, count int) {
	ports := p.random.Perm(len(p.users))
	slices.SortStableFunc(ports, func(a, b int) int { return cmp.Compare(p.users[a], p.users[b]) })
	for _, port := range ports[:count] {
		p.users[port]++
		testenv.WithHostPort(pod, "", int32(firstPort+port), v1.ProtocolUDP)
	}
}

func (p *picker) release(pod *v1.Pod) {
	for _, h := range podports.Static(pod) {
		p.users[h.Ports.First-firstPort]--
	}
}

// BenchmarkStranded counts the pods left Pending while a node that they select has
// enough free ports: the mean over the rounds, once scheduling has come to rest.
func BenchmarkStranded(b *testing.B) {
	for _, poolSize := range []int{30, 1000} {
		for _, newCluster := range []func(*testing.B) bench{newStock, newInstalled} {
			c := newCluster(b)
			c.addNodes(strandedNodes, strandedGroups)
			if c.installed {
				c.addPools(1, poolSize)
			}
			c.runScheduler()
			for repeat := range *repeats {
				b.Run(fmt.Sprintf("pool=%d/%s/repeat=%d", poolSize, c.name(), repeat), func(b *testing.B) { c.in(b).churn(poolSize, uint64(repeat)) })
			}
		}
	}
}

func (c bench) churn(poolSize int, seed uint64) {
	pods := c.Client.CoreV1().Pods(namespace)
	defer func() {
		testenv.Must(c.b, pods.DeleteCollection(c.b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}()

	workload := rand.New(rand.NewPCG(seed, 1))
	baseline := picker{make([]int, poolSize), rand.New(rand.NewPCG(seed, 2))}
	var live []*v1.Pod
	stranded, pending := 0, 0
	for round := range strandedRounds {
		workload.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		gone := live[:len(live)/4]
		c.each(len(gone), func(ctx context.Context, i int) error { return pods.Delete(ctx, gone[i].Name, metav1.DeleteOptions{}) })
		for _, pod := range gone {
			baseline.release(pod)
		}
		live = live[len(gone):]

		fresh := make([]*v1.Pod, strandedPods-len(live))
		for i := range fresh {
			pod, count := testenv.Pod(namespace, fmt.Sprint("pod-", round, "-", i)), 2+workload.IntN(3)
			pod.Spec.NodeSelector = map[string]string{"group": fmt.Sprint(workload.IntN(strandedGroups))}
			if fresh[i] = pod; !c.installed {
				baseline.pick(pod, count)
				continue
			}
			for p := range count {
				pod.Annotations[fmt.Sprint(podports.RequestPrefix, "p", p)] = "udp,pool=pool-0"
			}
		}
		c.addPods(len(fresh), func(i int) *v1.Pod { return fresh[i] })
		live = append(live, fresh...)

		s, p := countStranded(c.atRest(), poolSize)
		stranded, pending = stranded+s, pending+p
	}
	c.b.ReportMetric(float64(stranded)/strandedRounds, "stranded")
	c.b.ReportMetric(float64(pending)/strandedRounds, "pending")
	c.b.ReportMetric(0, "ns/op")
}

// atRest returns the pods once each has been tried, and none has been bound for a
// second. An idle scheduler retries a woken pod at once, whatever its backoff.
func (c bench) atRest() (pods []v1.Pod) {
	lastBound, since := -1, time.Now()
	testenv.Eventually(c.b, func() error {
		list, err := c.Client.CoreV1().Pods(namespace).List(c.b.Context(), metav1.ListOptions{})
		testenv.Must(c.b, err)
		bound, untried := 0, 0
		for _, pod := range list.Items {
			if pod.Spec.NodeName != "" {
				bound++
			} else if testenv.WhyPending(&pod) == "" {
				untried++
			}
		}
		if pods = list.Items; bound != lastBound || untried > 0 {
			lastBound, since = bound, time.Now()
		}
		if bound < len(pods) && time.Since(since) < time.Second {
			return fmt.Errorf("%d pods are bound, and %d untried", bound, untried)
		}
		return nil
	})
	return pods
}

func countStranded(pods []v1.Pod, poolSize int) (stranded, pending int) {
	held := map[string]int{}
	for _, pod := range pods {
		ports, _ := podports.Holdings(&pod)
		held[pod.Spec.NodeName] += len(ports)
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		pending++
		wants := len(podports.Static(&pod)) + len(podports.RequestAnnotations(&pod))
		for n := range strandedNodes {
			if fmt.Sprint(n%strandedGroups) == pod.Spec.NodeSelector["group"] && poolSize-held[nodeName(n)] >= wants {
				stranded++
				break
			}
		}
	}
	return stranded, pending
}
