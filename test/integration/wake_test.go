package integration

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// Each step below is the only change, so it alone can have woken the pod.
// The forwarding step was reported as kubernetes-sigs/scheduler-plugins 352.
func TestEachObstacleWakesThePodWhenItGoes(t *testing.T) {
	e := newEnv(t)
	e.node("n1", map[string]string{"hostports.dev/reserved": "70OO"})
	e.schedule(testenv.Config(`{addressPreference: [ExternalIP], pools: [{name: default, ports: "7000",
      nodeSelector: {matchLabels: {role: sfu}}, namespaceSelector: {matchLabels: {team: a}}}]}`))
	pod := e.pod("a", "p: 8080/udp")
	pod.Spec.HostNetwork = false

	e.waits(pod, `namespace may not use host port pool "default"`)
	e.labelNamespace("team", "a")
	cluster.Pending(t, pod, "label it hostports.dev/allow-forwarding=true")
	e.labelNamespace("hostports.dev/allow-forwarding", "true")
	cluster.Pending(t, pod, `don't offer host port pool "default"`)
	e.patchNode("n1", `{"metadata":{"labels":{"role":"sfu"}}}`)
	cluster.Pending(t, pod, "don't forward host ports to the pod network (no label hostports.dev/forwarding=true")
	e.patchNode("n1", `{"metadata":{"labels":{"hostports.dev/forwarding":"true"}}}`)
	cluster.Pending(t, pod, "no address of type ExternalIP")
	e.patchNode("n1", `{"status":{"addresses":[{"type":"ExternalIP","address":"203.0.113.1"}]}}`, "status")
	cluster.Pending(t, pod, "unreadable annotation hostports.dev/reserved")
	e.patchNode("n1", `{"metadata":{"annotations":{"hostports.dev/reserved":null}}}`)
	e.gets(pod, 7000)
}

func TestPortsAreHeldUntilThePodHasStopped(t *testing.T) {
	e := start(t, "7000")
	holder := e.pod("holder", "p: tcp")
	holder.Spec.TerminationGracePeriodSeconds = new(int64(600))
	e.binds(holder)
	e.must(cluster.Client.CoreV1().Pods(e.namespace).Delete(t.Context(), holder.Name, metav1.DeleteOptions{}))
	dynamic := e.waits(e.pod("dynamic", "p: tcp"), exhausted)
	e.patchPod(holder, `{"status":{"phase":"Succeeded"}}`, "status")
	e.gets(dynamic, 7000)

	static := e.waits(e.static("static", 7000, v1.ProtocolTCP), "already use host port 7000/TCP")
	cluster.Delete(t, dynamic)
	cluster.Bound(t, static)
	second := e.waits(e.static("second", 7000, v1.ProtocolTCP), "already use host port 7000/TCP")
	cluster.Delete(t, static)
	cluster.Bound(t, second)
}

func TestPortsOfAPodDeletedByForceAreHeldForItsGracePeriod(t *testing.T) {
	const grace = 3
	e := start(t, "7000")
	holder := e.pod("holder", "p: tcp")
	holder.Spec.TerminationGracePeriodSeconds = new(int64(grace))
	e.patchPod(e.binds(holder), `{"status":{"phase":"Running"}}`, "status")
	next := e.waits(e.pod("next", "p: tcp"), exhausted)
	deleted := time.Now()
	cluster.Delete(t, holder)
	e.gets(next, 7000)
	e.notBefore(deleted, grace*time.Second)
}

// Reported as hashicorp/nomad 12600.
func TestLostNodeKeepsItsPorts(t *testing.T) {
	e := start(t, "7000-7002")
	e.gets(e.binds(e.pod("before", "p: tcp,port=7002")), 7002)
	holder := e.binds(e.pod("holder", "p: tcp"))
	port := e.port(holder, "p")
	e.patchNode("n1", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`, "status")
	cluster.Delete(t, e.waits(e.static("same", int32(port), v1.ProtocolTCP), "already use"))

	// Rotation alone would now come back to the holder's port.
	other := e.binds(e.pod("other", "p: udp"))
	if e.port(other, "p") != port+1 {
		t.Fatalf("rotation went from %d to %d", port, e.port(other, "p"))
	}
	e.binds(e.pod("turn", "p: sctp"))
	cluster.Delete(t, holder)
	e.gets(e.binds(e.pod("next", "p: tcp")), 7000+7001-port)
}

// Reported as openkruise/kruise-game 77. test/faults has the delete arriving merged with the create.
func TestReplacementUnderTheSameName(t *testing.T) {
	e := start(t, "7000-7001")
	old := e.binds(e.pod("gs-0", "p: udp"))
	cluster.Delete(t, old)
	e.gets(e.binds(e.pod("gs-0", "p: udp")), 7000+7001-e.port(old, "p"))
	e.gets(e.binds(e.pod("gs-1", "p: udp")), e.port(old, "p"))
	e.waits(e.pod("gs-2", "p: udp"), exhausted)
}

func TestNodeRemovedAndAddedBack(t *testing.T) {
	e := start(t, "7000")
	e.binds(e.pod("holder", "p: tcp"))
	e.must(cluster.Client.CoreV1().Nodes().Delete(t.Context(), "n1", metav1.DeleteOptions{}))
	e.node("n1", nil)
	e.waits(e.pod("second", "p: tcp"), exhausted)
}
