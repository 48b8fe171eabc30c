package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"
	featuretesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/kubernetes/pkg/features"

	"hostports.dev/scheduler/test/testenv"
)

func startWithGangs(t *testing.T, ports string) env {
	featuretesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.GenericWorkload, true)
	return start(t, ports)
}

// gang creates the pods as a group that is scheduled whole or not at all.
func (e env) gang(name string, pods ...*v1.Pod) []*v1.Pod {
	_, err := cluster.Client.SchedulingV1beta1().PodGroups(e.namespace).Create(e.Context(), &v1beta1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1beta1.PodGroupSpec{
			PriorityClassName: pods[0].Spec.PriorityClassName,
			SchedulingPolicy:  v1beta1.PodGroupSchedulingPolicy{Gang: &v1beta1.GangSchedulingPolicy{MinCount: int32(len(pods))}},
		},
	}, metav1.CreateOptions{})
	e.must(err)
	for _, pod := range pods {
		pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &name}
		cluster.Create(e, pod)
	}
	return pods
}

func (e env) workers(count int, request string) (pods []*v1.Pod) {
	for i := range count {
		pods = append(pods, e.pod(fmt.Sprint("worker", i), request))
	}
	return pods
}

func TestGangMembersOnOneNodeGetDifferentPorts(t *testing.T) {
	e := startWithGangs(t, "7000-7011")
	if ports := e.portsOf(e.gang("job", e.workers(6, "p: tcp,count=2")...)...); len(ports) != 6 {
		t.Errorf("six workers share the blocks %v", ports)
	}
	e.waits(e.pod("extra", "p: tcp"), exhausted)
}

func TestGangThatFailsHoldsNothing(t *testing.T) {
	e := startWithGangs(t, "7000-7003")
	holder := e.binds(e.pod("holder", "p: tcp,port=7003"))
	rollbacks := e.metric("hostports_rollbacks_total")
	workers := e.gang("job", e.workers(4, "p: tcp")...)
	// The simulation gives three workers a port, and refuses the fourth.
	refused := 0
	for _, worker := range workers {
		switch why := testenv.WhyPending(cluster.Pending(t, worker, " ")); {
		case strings.Contains(why, exhausted):
			refused++
		case !strings.Contains(why, "minCount (4) cannot be satisfied: 3 scheduled"):
			t.Errorf("pod %s waits with %q", worker.Name, why)
		}
	}
	if refused != 1 {
		t.Errorf("%d workers were refused a port, want 1", refused)
	}
	whole := e.gets(e.binds(e.pod("whole", "p: tcp,count=3")), 7000)
	e.awaitMetric(rollbacks, "hostports_rollbacks_total") // simulations do not count
	cluster.Delete(t, whole)
	cluster.Delete(t, holder)
	if ports := e.portsOf(workers...); len(ports) != 4 {
		t.Errorf("four workers share the ports %v", ports)
	}
}

func TestGangPreemptsForPorts(t *testing.T) {
	e := startWithGangs(t, "7000-7002")
	e.binds(e.pod("spared", "p: udp,count=3"))
	e.binds(e.pod("victim", "p: tcp,count=2"))
	workers := e.workers(3, "p: tcp")
	for _, worker := range workers {
		e.urgent(worker)
	}
	if ports := e.portsOf(e.gang("job", workers...)...); len(ports) != 3 || e.remaining() != "spared worker0 worker1 worker2" {
		t.Errorf("three workers got %v, and the pods left are %q", ports, e.remaining())
	}
}
