package integration

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

const ourProfile = testenv.SchedulerName

// Reported as apecloud/kubeblocks 6320.
func TestOtherSchedulersPods(t *testing.T) {
	e := start(t, "7000-7001")
	e.placeOn("n1", e.static("first", 7000, v1.ProtocolTCP))
	ours := e.gets(e.binds(e.pod("ours", "p: tcp")), 7001)

	stranger := env{t, cluster.Namespace(t, nil)}
	late := e.placeOn("n1", stranger.static("secret-name", 7001, v1.ProtocolTCP))
	for _, pod := range []*v1.Pod{ours, late} {
		if got := cluster.Event(t, pod, "HostPortClash"); !strings.HasPrefix(got, "Host port 7001/TCP on node n1 is also held by a pod in another namespace.") {
			t.Errorf("pod %s is told %q", pod.Name, got)
		}
	}
	e.awaitMetric(2, "hostports_clashes")
	cluster.Delete(t, late)
	e.awaitMetric(0, "hostports_clashes")
}

// Reported as kubernetes/autoscaler 5106.
func TestExhaustionShowsAndANewNodeEndsIt(t *testing.T) {
	e := newEnv(t)
	e.node("n1", map[string]string{"hostports.dev/reserved": "7002"})
	e.schedule(testenv.Config(`{pools: [{name: tight, ports: "7000-7002"}]}`))
	e.binds(e.pod("holder", "p: udp,count=2,pool=tight"))
	waiting := e.waits(e.pod("waiting", "p: udp,pool=tight"), exhausted)
	e.waits(e.pod("typo", "p: udp,pool=tihgt"), `no host port pool is serving under the name "tihgt"`)

	e.awaitMetric(1, "hostports_pool_exhausted_nodes", "pool", "tight", "protocol", "UDP")
	e.awaitMetric(0, "hostports_pool_exhausted_nodes", "pool", "tight", "protocol", "TCP")
	e.awaitMetric(2, "hostports_pool_capacity_ports", "pool", "tight")
	e.awaitMetric(2, "hostports_pool_used_ports", "pool", "tight")
	e.awaitMetric(1, "hostports_waiting_pods", "profile", ourProfile, "reason", "pool_exhausted")
	e.awaitMetric(1, "hostports_waiting_pods", "profile", ourProfile, "reason", "unknown_pool")

	assigned := e.metric("hostports_assignments_total", "pool", "tight")
	e.node("n2", nil)
	if pod := cluster.Bound(t, waiting); pod.Spec.NodeName != "n2" {
		t.Errorf("the pod went to %s", pod.Spec.NodeName)
	}
	e.awaitMetric(assigned+1, "hostports_assignments_total", "pool", "tight")
	e.awaitMetric(5, "hostports_pool_capacity_ports", "pool", "tight")
	e.awaitMetric(3, "hostports_pool_used_ports", "pool", "tight")

	// All that a node has added to the totals goes with it.
	e.must(cluster.Client.CoreV1().Nodes().Delete(t.Context(), "n1", metav1.DeleteOptions{}))
	e.awaitMetric(1, "hostports_pool_nodes", "pool", "tight")
	e.awaitMetric(3, "hostports_pool_capacity_ports", "pool", "tight")
	e.awaitMetric(1, "hostports_pool_used_ports", "pool", "tight")
	e.awaitMetric(0, "hostports_pool_exhausted_nodes", "pool", "tight", "protocol", "UDP")
}

func TestPodBoundWithoutItsPorts(t *testing.T) {
	e := start(t, "7000-7001")
	e.binds(e.pod("ours", "p: tcp"))
	e.placeOn("n1", e.static("static", 80, v1.ProtocolTCP))
	bypassed := e.placeOn("n1", e.pod("bypassed", "p: tcp"))
	if got := cluster.Event(t, bypassed, "HostPortsNotAssigned"); !strings.Contains(got, "no nodeName") {
		t.Errorf("the pod is told %q", got)
	}
	e.awaitMetric(1, "hostports_unassigned_pods")
	cluster.Delete(t, bypassed)
	e.awaitMetric(0, "hostports_unassigned_pods")
}
