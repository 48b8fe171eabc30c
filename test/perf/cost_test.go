//go:build perf

package perf

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/test/testenv"
)

// BenchmarkBind creates and binds pods. The stock cluster's have no ports.
func BenchmarkBind(b *testing.B) {
	const pods = 1000
	p := newPair(b, 500, 0, 0)
	bind := func(n int, requests ...string) {
		p.create(n, func(c bench) *v1.Pod {
			if !c.installed {
				return testenv.Pod(namespace, "")
			}
			return testenv.Pod(namespace, "", requests...)
		})
		p.awaitBound()
	}
	bind(100, "game: udp") // fills the servers' caches
	for repeat := range *repeats {
		p.reportCPU("port", repeat, pods, func() { bind(pods, "game: udp") })
		p.reportCPU("none", repeat, pods, func() { bind(pods) })
	}
}

func bystander(bench) *v1.Pod {
	pod := testenv.Pod(namespace, "")
	pod.Spec.SchedulerName, pod.Spec.HostNetwork = v1.DefaultSchedulerName, false
	return pod
}

// BenchmarkBystander creates pods that have no ports and another scheduler, at 200 pools.
func BenchmarkBystander(b *testing.B) {
	const pods = 3000
	p := newPair(b, 1, 200, 10)
	time.Sleep(10 * time.Second) // for the pools' status
	p.create(100, bystander)
	for repeat := range *repeats {
		p.reportCPU("create", repeat, pods, func() { p.create(pods, bystander) })
	}
}

// BenchmarkAnnotations creates pods with 16,000 annotations, with and without a request among them.
func BenchmarkAnnotations(b *testing.B) {
	const pods = 5
	p := newPair(b, 1, 0, 0)
	for repeat := range *repeats {
		for name, requests := range map[string][]string{"request": {"game: udp"}, "none": nil} {
			p.reportCPU(name, repeat, pods, func() {
				p.create(pods, func(bench) *v1.Pod {
					pod := testenv.Pod(namespace, "", requests...)
					pod.Spec.SchedulerName, pod.Spec.SchedulingGates = v1.DefaultSchedulerName, []v1.PodSchedulingGate{{Name: "example.com/wait"}}
					for i := range 16000 {
						pod.Annotations[fmt.Sprint("k", i)] = ""
					}
					return pod
				})
			})
		}
	}
}

// onePortPerNode returns a pod of which each node can take one: for its static port, or for a pool of one port.
func onePortPerNode(c bench) *v1.Pod {
	if c.installed {
		return testenv.Pod(namespace, "", "game: udp,pool=pool-0")
	}
	return testenv.WithHostPort(testenv.Pod(namespace, ""), "", 2000, v1.ProtocolUDP)
}

// BenchmarkPreemption replaces the one pod on every node with a more important one.
func BenchmarkPreemption(b *testing.B) {
	const nodes = 200
	p := newPair(b, nodes, 1, 1)
	for _, c := range p {
		c.each(*repeats, func(ctx context.Context, i int) error {
			_, err := c.Client.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("class-", i)}, Value: int32(i + 1)}, metav1.CreateOptions{})
			return err
		})
	}
	p.create(nodes, onePortPerNode)
	p.awaitBound()
	for repeat := range *repeats {
		p.reportCPU("port", repeat, nodes, func() {
			p.create(nodes, func(c bench) *v1.Pod {
				pod := onePortPerNode(c)
				pod.Spec.PriorityClassName = fmt.Sprint("class-", repeat)
				return pod
			})
			p.awaitBound()
		})
	}
}

// BenchmarkIdle is the schedulers' use of the processor at 3,000 nodes and 200 pools, while nothing changes.
func BenchmarkIdle(b *testing.B) {
	const window = 15 * time.Second
	p := newPair(b, 3000, 200, 10)
	time.Sleep(window) // for the first report
	for repeat := range *repeats {
		before := [...]time.Duration{cpu(b, p[0].scheduler.Process), cpu(b, p[1].scheduler.Process)}
		time.Sleep(window)
		for i, c := range p {
			report(b, c.name(), repeat, float64(1000*(cpu(b, c.scheduler.Process)-before[i]))/float64(window), "millicores")
		}
	}
}

// BenchmarkFeatures is BenchmarkBind for pods that use a feature. The stock cluster's pods declare a port and probe it.
func BenchmarkFeatures(b *testing.B) {
	const pods = 400
	measure := func(p pair, name, request string, probed bool) {
		bind := func(n int) {
			p.create(n, func(c bench) *v1.Pod {
				pod := testenv.Pod(namespace, "", "game: "+request)
				container := &pod.Spec.Containers[0]
				if probed {
					container.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromString("game")}}}
				}
				if !c.installed || strings.Contains(request, "replaces") {
					container.Ports = []v1.ContainerPort{{Name: "game", ContainerPort: 7777}}
				}
				if !c.installed {
					pod.Annotations, pod.Spec.HostNetwork = nil, false
				}
				return pod
			})
			p.awaitBound()
		}
		bind(50)
		for repeat := range *repeats {
			p.reportCPU(name, repeat, pods, func() { bind(pods) })
		}
	}
	p := newPair(b, 500, 0, 0)
	measure(p, "probe", "tcp", true)
	measure(p, "options", "tcp,replaces=game,env=PORT", false)
	measure(p, "keep", "tcp,keep", false)
	p = newPair(b, 500, 0, 0, "--set=capacity.enabled=true")
	measure(p, "capacity", "udp", false)
	for repeat := range *repeats {
		p.reportCPU("bystander", repeat, 2*pods, func() { p.create(2*pods, bystander) })
	}
}
