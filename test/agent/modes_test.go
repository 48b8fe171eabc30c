package agent

import (
	"net/http"
	"net/netip"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/agent/survey"
	"hostports.dev/scheduler/internal/kube/forwarding"
)

// fakeNetwork gives every reply the same path.
type fakeNetwork struct {
	sync.Mutex
	path plan.Path
}

func (n *fakeNetwork) set(path plan.Path) {
	n.Lock()
	defer n.Unlock()
	n.path = path
}

func (n *fakeNetwork) taking(path plan.Path, probes []plan.Probe) (sets.Set[plan.Probe], error) {
	n.Lock()
	defer n.Unlock()
	if n.path != path {
		return nil, nil
	}
	return sets.New(probes...), nil
}

func (n *fakeNetwork) Probe(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	return n.taking(plan.Netfilter, probes)
}

func (n *fakeNetwork) Bypassing(probes []plan.Probe) (sets.Set[plan.Probe], error) {
	return n.taking(plan.Bypass, probes)
}

func (*fakeNetwork) Unreachable([]netip.AddrPort) (sets.Set[netip.AddrPort], error) { return nil, nil }
func (*fakeNetwork) Suspects(plan.Forwards) (map[netip.Addr]netip.Addr, error)      { return nil, nil }
func (*fakeNetwork) Masquerade(sets.Set[netip.Addr]) error                          { return nil }

func TestModeFollowsTheNetwork(t *testing.T) {
	r, network := newRig(t), &fakeNetwork{}
	r.Mode, r.Replies = forwarding.Auto, network
	modeIs := func(want forwarding.Mode) {
		t.Helper()
		await(t, "the node's mode", want, func() forwarding.Mode { return forwarding.ModeOf(r.node()) })
	}
	stop := r.start()
	pod := r.run("game", 20000)
	r.gateIs(pod, "False PathUnverified")
	cluster.Event(t, pod, "HostPortNotForwarded")
	r.nodeSays("true", "")
	modeIs("")

	network.set(plan.Bypass)
	r.audit()
	r.gateIs(pod, "True Masqueraded")
	modeIs(forwarding.Masquerade)
	r.serves("/metrics", http.StatusOK, "hostports_agent_masqueraded_pods 1")
	r.serves("/metrics", http.StatusOK, `hostports_agent_probes_total{path="bypass"} 2`)

	// A new agent that gets no answer goes by what the last one found.
	stop()
	network.set(plan.Unknown)
	r.start()
	r.serves("/metrics", http.StatusOK, "hostports_agent_masqueraded_pods 1")

	network.set(plan.Netfilter)
	r.clock.Step(survey.Interval)
	r.gateIs(pod, "True Forwarded")
	modeIs(forwarding.Direct)
}
