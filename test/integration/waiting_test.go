package integration

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/test/testenv"
)

// awaitWaiting waits for hostports_waiting_pods to have these counts, and 0 for every other reason.
func (e env) awaitWaiting(want map[allocator.Reason]float64) {
	e.Helper()
	testenv.Eventually(e, func() error {
		for _, reason := range allocator.Reasons() {
			if got, found := e.series("hostports_waiting_pods", "profile", testenv.SchedulerName, "reason", string(reason)); !found || got != want[reason] {
				return fmt.Errorf("%v pods wait for %s (exported: %v), want %v", got, reason, found, want[reason])
			}
		}
		return nil
	})
}

func withCPU(pod *v1.Pod, cpu string) *v1.Pod {
	pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu)}
	return pod
}

func onNode(pod *v1.Pod, node string) *v1.Pod {
	pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: node}
	return pod
}

func TestPodsThatOtherFiltersStopDoNotWaitForPorts(t *testing.T) {
	e := newEnv(t)
	e.node("other", map[string]string{"pool.hostports.dev/default": ""})
	for _, name := range []string{"media1", "media2"} {
		e.node(name, nil)
		e.patchNode(name, `{"metadata":{"labels":{"role":"media"}}}`)
		e.placeOn(name, withCPU(e.pod("hog-"+name), "64"))
	}
	e.node("tainted", map[string]string{"pool.hostports.dev/default": ""})
	e.patchNode("tainted", `{"metadata":{"labels":{"role":"edge"}},"spec":{"taints":[{"key":"edge","effect":"NoSchedule"}]}}`)
	e.schedule(testenv.Config(`{pools: [{name: default, ports: "7000"},
      {name: media, ports: "7001", nodeSelector: {matchLabels: {role: media}}},
      {name: edge, ports: "7002", nodeSelector: {matchLabels: {role: edge}}},
      {name: nowhere, ports: "7003", nodeSelector: {matchLabels: {role: none}}}]}`))

	e.waits(withCPU(e.pod("no-cpu", "p: udp,pool=media"), "1"), `1 node(s) don't offer host port pool "media", 1 node(s) had untolerated taint(s), 2 Insufficient cpu`)
	e.waits(withCPU(e.pod("closed-elsewhere", "p: udp"), "1"), exhausted)
	e.waits(e.pod("no-toleration", "p: udp,pool=edge"), "don't offer")
	e.waits(onNode(e.pod("wrong-node", "p: udp,pool=media"), "other"), "don't offer")
	// A report that counts these two has seen all of the above.
	e.waits(e.pod("no-such-node", "p: udp,pool=nowhere"), "don't offer")
	e.waits(e.pod("typo", "p: udp,pool=meida"), "no host port pool")
	e.awaitWaiting(map[allocator.Reason]float64{allocator.PoolNotOffered: 1, allocator.UnknownPool: 1})
}

func TestPodsWaitForPortsOnTheNodesThatTheyMayUse(t *testing.T) {
	e := newEnv(t)
	e.node("n1", map[string]string{"hostports.dev/reserved": "80"})
	e.node("n2", nil)
	e.schedule(poolConfig("7000"))
	holder := e.binds(onNode(e.pod("holder", "p: udp"), "n1"))
	e.waits(withCPU(onNode(e.pod("dynamic", "p: udp"), "n1"), "100"), exhausted)
	reserved := e.waits(onNode(e.static("reserved", 80, v1.ProtocolTCP), "n1"), "have reserved")
	e.awaitWaiting(map[allocator.Reason]float64{allocator.PoolExhausted: 1, allocator.PortReserved: 1})

	// One pod goes, and the other now lacks only CPU.
	cluster.Delete(t, reserved)
	cluster.Delete(t, holder)
	e.awaitWaiting(nil)
}

// Reported as kubernetes/autoscaler 5106.
func TestExhaustionShowsAndANewNodeEndsIt(t *testing.T) {
	e := newEnv(t)
	e.node("n1", map[string]string{"hostports.dev/reserved": "7002"})
	e.schedule(testenv.Config(`{pools: [{name: tight, ports: "7000-7002"}]}`))
	e.binds(e.pod("holder", "p: udp,count=2,pool=tight"))
	waiting := e.waits(e.pod("waiting", "p: udp,pool=tight"), exhausted)
	e.awaitWaiting(map[allocator.Reason]float64{allocator.PoolExhausted: 1})

	assigned := e.metric("hostports_assignments_total", "pool", "tight")
	e.node("n2", nil)
	e.landsOn(waiting, "n2")
	e.awaitMetric(assigned+1, "hostports_assignments_total", "pool", "tight")
}

func TestWaitingPodsAreCountedWithoutPostFilter(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.schedule(withPlugins(poolConfig("7000"), multiPoint, bindFirst, "postFilter: {disabled: [{name: '*'}]}"))
	e.binds(e.pod("holder", "p: udp"))
	e.waits(e.static("static", 7000, v1.ProtocolUDP), "already use")
	e.awaitWaiting(map[allocator.Reason]float64{allocator.PortInUse: 1})
}
