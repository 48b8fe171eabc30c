package agent

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/agent"
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/test/testenv"
)

func TestPodLifetime(t *testing.T) {
	r, elsewhere := newRig(t), newRig(t)
	elsewhere.run("elsewhere", 20001)
	r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	r.forwardsAre(2)
	r.serves("/metrics", http.StatusOK, `hostports_agent_forwarded_ports{protocol="TCP"} 1`)
	r.setStatus(pod, `{"phase": "Succeeded"}`)
	r.forwardsAre(0)
}

func TestAddressOfALostSandboxIsNotForwardedToAgain(t *testing.T) {
	r := newRig(t)
	r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	r.setStatus(pod, `{"conditions": [{"type": "PodReadyToStartContainers", "status": "False"}]}`)
	r.forwardsAre(0)

	// The kubelet has a new sandbox, and has yet to say its address. The agent sees that before it sees the next pod.
	r.setStatus(pod, `{"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}`)
	r.gateIs(r.run("next", 20001), "True Forwarded")
	if forwards := r.kernel.get().forwards; len(forwards) != 2 {
		t.Errorf("the forwards are %v, want only those of the next pod", forwards)
	}
	r.setStatus(pod, `{"containerStatuses": [{"name": "main", "containerID": "new"}]}`)
	r.gateIs(pod, "True Forwarded")
}

func TestGatesFollowAFailingKernel(t *testing.T) {
	r := newRig(t)
	r.listen("22")
	r.start()
	working := r.run("working", 20000)
	r.gateIs(working, "True Forwarded")
	r.nodeSays("true", "22")

	// A brief failure only keeps a new pod waiting.
	r.kernel.set(func(s *kernelState) { s.err = errors.New("no memory") })
	late := r.run("late", 20001)
	r.serves("/readyz", http.StatusServiceUnavailable, "no memory")
	r.serves("/healthz", http.StatusOK, "ok")
	r.serves("/metrics", http.StatusOK, "hostports_agent_forwarding 1")
	r.gateIs(late, "")

	r.clock.Step(30 * time.Second)
	r.nodeSays("", "22")
	r.gateIs(late, "False ForwardingFailed")
	r.gateIs(working, "True Forwarded")
	r.serves("/metrics", http.StatusOK, "hostports_agent_forwarding 0")

	// The rules go too.
	r.kernel.set(func(s *kernelState) { s.forwards = nil })
	r.clock.Step(agent.AuditInterval)
	r.gateIs(working, "False ForwardingFailed")
	cluster.Event(t, working, "HostPortNotForwarded")
	r.serves("/metrics", http.StatusOK, `hostports_agent_forwarded_ports{protocol="TCP"} 0`)

	r.kernel.set(func(s *kernelState) { s.err = nil })
	r.audit()
	r.gateIs(working, "True Forwarded")
	r.gateIs(late, "True Forwarded")
	r.nodeSays("true", "22")
	r.serves("/metrics", http.StatusOK, "hostports_agent_forwarding 1")
}

func TestListenersAreReportedWhereForwardingNeverWorks(t *testing.T) {
	r := newRig(t)
	r.listen("22")
	r.kernel.set(func(s *kernelState) { s.err = errors.New("no memory") })
	r.run("game", 20000)
	r.launch(agent.New(r.Options))
	r.serves("/readyz", http.StatusServiceUnavailable, "no memory")
	r.clock.Step(30 * time.Second)
	r.nodeSays("", "22")
}

// addresslessSources is a node on which no interface has one of the node's addresses.
type addresslessSources struct{}

func (addresslessSources) Translate(want plan.Translation, _ bool) (repaired bool, deletedFlows int, err error) {
	if len(want.Forwards) > 0 {
		err = plan.ErrNoSourceAddress
	}
	return false, 0, err
}

func TestSymmetricPortWithoutAnAddressFailsAlone(t *testing.T) {
	r := newRig(t)
	r.Sources, r.PodNetworks = addresslessSources{}, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	r.start()
	r.gateIs(r.runWith("sip", "5060/udp,symmetric", 20000), "False ForwardingFailed")
	r.gateIs(r.run("game", 20001), "True Forwarded")
	r.serves("/readyz", http.StatusOK, "ok")
}

// The writes here are those that the controller makes when it misses an agent.
func TestAnswersTheController(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	r.stateIs(forwarding.Running)
	patch := forwarding.NodePatch{Annotations: map[string]string{forwarding.AgentKey: string(forwarding.Unconfirmed)}}
	r.patchNode(patch)
	r.stateIs(forwarding.Running)

	stop()
	patch.Annotations[forwarding.AgentKey], patch.Labels = string(forwarding.Lost), map[string]string{nodeconfig.ForwardingLabel: ""}
	r.patchNode(patch)
	testenv.Must(t, forwarding.SetGate(t.Context(), cluster.Client.CoreV1(), pod, v1.ConditionFalse, "AgentLost", "", r.clock.Now()))
	r.start()
	r.stateIs(forwarding.Running)
	r.nodeSays("true", "")
	r.gateIs(pod, "True Forwarded")
}

func TestServicesKeepTheirAddresses(t *testing.T) {
	r := newRig(t)
	balanced := r.addService(27017, "198.51.100.1")
	r.start()
	pod := r.run("database", 27017)
	r.gateIs(pod, "True Forwarded")
	if got, want := fmt.Sprint(r.kernel.get().exceptions), "[{TCP "+balanced.Spec.ClusterIP+":27017} {TCP 198.51.100.1:27017}]"; got != want {
		t.Errorf("the exceptions are %s, want %s", got, want)
	}

	onNode := r.addService(27017, "192.0.2.1")
	r.gateIs(pod, "False ServiceUsesPort")
	r.audit()
	r.audit()
	r.nodeSays("true", "27017")

	r.deleteService(onNode)
	r.deleteService(balanced)
	await(t, "exceptions", 0, func() int {
		r.clock.Step(agent.ServicePeriod)
		return len(r.kernel.get().exceptions)
	})
	r.gateIs(pod, "True Forwarded")
}

func TestServicesCauseFewPasses(t *testing.T) {
	r := newRig(t)
	// Without a gate to write, and with the node written already, only Services can wake the agent.
	pod := testenv.Pod(r.namespace, "database", "game: 80/tcp")
	pod.Spec.HostNetwork = false
	r.setStatus(cluster.BindWithPorts(t, cluster.Create(t, pod), r.NodeName, 27017), `{"podIPs": [{"ip": "10.0.0.1"}], "podIP": "10.0.0.1"}`)
	r.patchNode(forwarding.NodePatch{Labels: map[string]string{nodeconfig.ForwardingLabel: "true", forwarding.RulesLabel: "true"}, Annotations: map[string]string{forwarding.AgentKey: string(forwarding.Running)}})
	r.start()

	for range 20 {
		r.addService(80)
	}
	r.addService(27017)
	await(t, "exceptions", 1, func() int { return len(r.kernel.get().exceptions) })
	await(t, "the timer and the ticker", 2, r.clock.Waiters)
	for range 20 {
		r.addService(27017)
	}
	if passes := r.kernel.get().passes; passes != 2 {
		t.Errorf("the start and 41 Services caused %d passes", passes)
	}
	await(t, "exceptions", 21, func() int {
		r.clock.Step(agent.ServicePeriod)
		return len(r.kernel.get().exceptions)
	})
}

// recordingSources keeps the pod networks of each call.
type recordingSources chan []netip.Prefix

func (s recordingSources) Translate(want plan.Translation, _ bool) (repaired bool, deletedFlows int, err error) {
	s <- want.PodNetworks
	return false, 0, nil
}

func TestSymmetricRulesWaitForTheNodes(t *testing.T) {
	r := newRig(t)
	_, err := cluster.Client.CoreV1().Nodes().Patch(t.Context(), r.NodeName, types.MergePatchType, []byte(`{"spec": {"podCIDRs": ["10.0.0.0/24", "fd00::/64"], "podCIDR": "10.0.0.0/24"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	working, waiting := r.runWith("working", "5060/udp,symmetric", 20000), r.runWith("waiting", "5060/udp,symmetric", 20001)
	testenv.Must(t, forwarding.SetGate(t.Context(), r.Client, working, v1.ConditionTrue, "Earlier", "", r.clock.Now()))
	calls, release := make(recordingSources, 100), make(chan struct{})
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowNodeList{next, release} })
	r.Sources, r.Client = calls, typedv1.NewForConfigOrDie(config)

	r.start()
	r.gateIs(r.run("game", 20002), "True Forwarded")
	r.gateIs(working, "True Earlier")
	r.gateIs(waiting, "")
	if len(calls) > 0 {
		t.Fatalf("before the nodes were listed, the rules were written for %v", <-calls)
	}
	close(release)
	r.gateIs(waiting, "True Forwarded")
	if got, want := fmt.Sprint(<-calls), "[10.0.0.0/24 fd00::/64]"; got != want {
		t.Errorf("the pod networks are %s, want %s", got, want)
	}
}

// slowNodeList holds back each request for all nodes until it is released.
type slowNodeList struct {
	next    http.RoundTripper
	release <-chan struct{}
}

func (s slowNodeList) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path == "/api/v1/nodes" && request.URL.Query().Get("fieldSelector") == "" {
		select {
		case <-s.release:
		case <-request.Context().Done():
		}
	}
	return s.next.RoundTrip(request)
}

func TestNamespaceOptsOut(t *testing.T) {
	r := newRig(t)
	r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	_, err := cluster.Client.CoreV1().Namespaces().Patch(t.Context(), r.namespace, types.MergePatchType, []byte(`{"metadata": {"labels": null}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	r.gateIs(pod, "False NamespaceNotAllowed")
	r.forwardsAre(0)
}

func TestClashIsReported(t *testing.T) {
	r := newRig(t)
	r.start()
	older := r.run("older", 20000)
	r.gateIs(older, "True Forwarded")
	newer := r.run("newer", 20000)
	r.gateIs(newer, "False Clash")
	if message := cluster.Event(t, newer, "HostPortNotForwarded"); !strings.Contains(message, "20000/TCP") {
		t.Errorf("the event says %q", message)
	}
	r.serves("/metrics", http.StatusOK, `hostports_agent_refused_pods{reason="Clash"} 1`)
	cluster.Delete(t, older)
	r.gateIs(newer, "True Forwarded")
}

// A record that won its port while sshd was restarting must give it back.
func TestForwardYieldsToALaterListener(t *testing.T) {
	r := newRig(t)
	r.start()
	pod := r.run("game", 22)
	r.gateIs(pod, "True Forwarded")
	r.listen("22")
	r.audit()
	r.gateIs(pod, "False HostListens")
	r.forwardsAre(0)
}

func TestPodChurnLeavesTheNodeAlone(t *testing.T) {
	r := newRig(t)
	r.listen("22")
	r.start()
	r.stateIs(forwarding.Running)
	before := r.nodeSays("true", "22")

	// The socket appears before its pod does, and outlasts it.
	r.listen("22,20000")
	r.audit()
	onHost := cluster.BindWithPorts(t, cluster.Create(t, testenv.Pod(r.namespace, "on-host", "game: tcp")), r.NodeName, 20000)
	r.gateIs(r.run("forwarded", 20001), "True Forwarded")
	r.audit()
	r.audit()
	cluster.Delete(t, onHost)
	r.gateIs(r.run("later", 20002), "True Forwarded")
	r.audit()
	r.listen("22")
	r.audit()
	if after := r.nodeSays("true", "22"); after != before {
		t.Error("the node was written")
	}

	r.listen("22,20005")
	r.audit()
	r.audit()
	r.nodeSays("true", "22,20005")
}

func TestRepairs(t *testing.T) {
	r := newRig(t)
	r.listen("22")
	r.start()
	r.gateIs(r.run("game", 20000), "True Forwarded")
	r.nodeSays("true", "22")

	r.patchNode(forwarding.NodePatch{Labels: map[string]string{nodeconfig.ForwardingLabel: ""}, Annotations: map[string]string{nodeconfig.ListeningKey: "80"}})
	r.nodeSays("true", "22")

	r.kernel.set(func(s *kernelState) { s.forwards, s.tampered = nil, true })
	r.audit()
	r.forwardsAre(2)
	r.serves("/metrics", http.StatusOK, "hostports_agent_repairs_total 1")
}

func TestRestartChangesNothing(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	r.stateIs(forwarding.Running)
	versions := func() string { return r.nodeSays("true", "") + " " + cluster.Bound(t, pod).ResourceVersion }
	before := versions()
	r.kernel.set(func(s *kernelState) { s.fewest = 2 })

	stop()
	r.start()
	r.gateIs(r.run("later", 20001), "True Forwarded")
	if after, fewest := versions(), r.kernel.get().fewest; after != before || fewest != 2 {
		t.Errorf("the node and the pod went from versions %s to %s, and the forwards down to %d", before, after, fewest)
	}
}

func TestGateOfAReplacedPodStaysShut(t *testing.T) {
	r := newRig(t)
	old := r.run("game-0", 20000)
	cluster.Delete(t, old)
	replacement := r.run("game-0", 20001)
	if err := forwarding.SetGate(t.Context(), r.Client, old, v1.ConditionTrue, string(plan.Forwarded), "", r.clock.Now()); err == nil {
		t.Error("a verdict on the old pod was accepted")
	}
	r.gateIs(replacement, "")
}

func TestCleanup(t *testing.T) {
	r := newRig(t)
	r.listen("22")
	stop := r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "True Forwarded")
	r.nodeSays("true", "22")
	r.stateIs(forwarding.Running)
	stop()
	r.kernel.set(func(s *kernelState) { s.err = errors.New("no memory") })
	if err := agent.Cleanup(t.Context(), r.Options); err == nil {
		t.Error("a cleanup that left the rules reports success")
	}
	r.hasRules(true)
	r.kernel.set(func(s *kernelState) { s.err = nil })
	for range 2 {
		testenv.Must(t, agent.Cleanup(t.Context(), r.Options))
	}
	r.nodeSays("", "")
	r.hasRules(false)
	r.stateIs("")
	r.gateIs(pod, "False AgentRemoved")
	r.forwardsAre(0)
}
