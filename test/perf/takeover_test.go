//go:build perf

package perf

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// takeOver starts a standby and stops the leader. It returns the time from the standby's winning
// the lease until it has bound an ordinary pod, whose low priority puts it behind all that wait.
func (c *cluster) takeOver() time.Duration {
	class, err := c.Client.SchedulingV1().PriorityClasses().Create(c.b.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{GenerateName: "last-"}, Value: -1}, metav1.CreateOptions{})
	testenv.Must(c.b, err)
	pod := testenv.Pod(namespace, "the-first-bind")
	pod.Spec.PriorityClassName = class.Name
	standby := c.startScheduler()
	c.awaitIdle(standby)
	testenv.Must(c.b, c.scheduler.Signal(syscall.SIGTERM))
	<-c.scheduler.Done
	c.scheduler = standby
	c.Bound(c.b, c.Create(c.b, pod))
	bound := time.Now()
	c.Delete(c.b, pod)
	held, err := c.Client.CoordinationV1().Leases(testenv.ChartNamespace).Get(c.b.Context(), lease, metav1.GetOptions{})
	testenv.Must(c.b, err)
	return bound.Sub(held.Spec.AcquireTime.Time)
}

// BenchmarkTakeover changes the leader of 500 nodes with 20,000 bound pods, each with a static port.
func BenchmarkTakeover(b *testing.B) {
	p := newPair(b, 500, 0, 0)
	for _, c := range p {
		c.addPods(20000, func(i int) *v1.Pod {
			pod := testenv.WithHostPort(testenv.Pod(namespace, fmt.Sprint("pod-", i)), "", int32(2000+i/500), v1.ProtocolUDP)
			pod.Spec.NodeName = nodeName(i % 500)
			return pod
		})
	}
	for repeat := range *repeats {
		for i := range p {
			p.awaitIdle()
			report(b, p[i].name(), repeat, p[i].takeOver().Seconds(), "s")
		}
	}
}
