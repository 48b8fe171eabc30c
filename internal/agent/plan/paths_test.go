package plan

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

func gateOpen(reason Reason) change {
	return func(p *v1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, v1.PodCondition{Type: podports.ForwardedGate, Status: v1.ConditionTrue, Reason: string(reason)})
	}
}

func multus(p *v1.Pod) { p.Annotations["k8s.v1.cni.cncf.io/networks"] = "storage" }

func anyNamespace(string) bool { return true }

func TestModes(t *testing.T) {
	const auto, keep, hide = forwarding.Auto, forwarding.Direct, forwarding.Masquerade
	plain, symmetric := pod(1, "udp", 80), pod(1, "udp,symmetric", 80)
	for name, test := range map[string]struct {
		mode       forwarding.Mode
		pod        *v1.Pod
		own, other Path
		// want has the reason, the node's mode, and the numbers of masqueraded and symmetric addresses.
		want string
	}{
		"through netfilter":              {auto, plain, Netfilter, Unknown, "Forwarded direct 0 0"},
		"bypass":                         {auto, plain, Bypass, Unknown, "Masqueraded masquerade 1 0"},
		"another pod's bypass":           {auto, plain, Netfilter, Bypass, "Forwarded direct 0 0"},
		"another pod's netfilter":        {auto, plain, Bypass, Netfilter, "Masqueraded masquerade 1 0"},
		"silent beside netfilter":        {auto, plain, Unknown, Netfilter, "Forwarded direct 0 0"},
		"silent beside a bypass":         {auto, plain, Unknown, Bypass, "Masqueraded masquerade 1 0"},
		"silent beside a blocked pod":    {auto, plain, Unknown, Blocked, "PathUnverified  0 0"},
		"silent, with a second network":  {auto, pod(1, "udp", 80, multus), Unknown, Netfilter, "PathUnverified direct 0 0"},
		"the same, and was forwarded":    {auto, pod(1, "udp", 80, multus, gateOpen(Forwarded)), Unknown, Netfilter, "Forwarded direct 0 0"},
		"answers, with a second network": {auto, pod(1, "udp", 80, multus), Netfilter, Unknown, "Forwarded direct 0 0"},
		"all silent":                     {auto, plain, Unknown, Unknown, "PathUnverified  0 0"},
		"silent, and was forwarded":      {auto, pod(1, "udp", 80, gateOpen(Forwarded)), Unknown, Unknown, "Forwarded  0 0"},
		"silent, and was masqueraded":    {auto, pod(1, "udp", 80, gateOpen(Masqueraded)), Unknown, Unknown, "Masqueraded masquerade 1 0"},
		"evidence outweighs the gate":    {auto, pod(1, "udp", 80, gateOpen(Forwarded)), Bypass, Unknown, "Masqueraded masquerade 1 0"},
		"blocked":                        {auto, plain, Blocked, Unknown, "RepliesBypassNode masquerade 1 0"},
		"direct, with a second network":  {keep, pod(1, "udp", 80, multus), Unknown, Bypass, "RepliesBypassNode direct 0 0"},
		"direct, and silent":             {keep, plain, Unknown, Unknown, "Forwarded direct 0 0"},
		"direct after masquerade":        {keep, pod(1, "udp", 80, gateOpen(Masqueraded)), Unknown, Unknown, "Forwarded direct 0 0"},
		"direct beside a bypass":         {keep, plain, Bypass, Unknown, "RepliesBypassNode direct 0 0"},
		"masquerade":                     {hide, plain, Unknown, Unknown, "Masqueraded masquerade 1 0"},
		"symmetric":                      {auto, symmetric, Netfilter, Unknown, "Forwarded direct 0 1"},
		"symmetric beside a bypass":      {auto, symmetric, Bypass, Unknown, "SymmetricUnavailable masquerade 1 0"},
		"symmetric, direct, and bypass":  {keep, symmetric, Bypass, Unknown, "SymmetricUnavailable direct 0 0"},
		"symmetric under masquerade":     {hide, symmetric, Unknown, Unknown, "SymmetricUnavailable masquerade 1 0"},
	} {
		p := Decide(Node{
			Pods: []*v1.Pod{test.pod}, OptedIn: anyNamespace, Mode: test.mode,
			Paths: Paths{netip.MustParseAddr("10.0.0.1"): test.own, netip.MustParseAddr("10.0.0.2"): test.other},
		})
		if got := fmt.Sprintf("%s %s %d %d", p.Verdicts["1"].Reason, p.ModeInEffect, len(p.Masqueraded), len(p.Symmetric.Forwards)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOnePodCannotChangeASilentOnesPath(t *testing.T) {
	paths := Paths{netip.MustParseAddr("10.0.0.2"): Bypass, netip.MustParseAddr("10.0.0.3"): Netfilter}
	for silent, want := range map[*v1.Pod]Reason{
		pod(1, "udp", 80):                        Forwarded,
		pod(1, "udp", 80, gateOpen(Forwarded)):   Forwarded,
		pod(1, "udp", 80, gateOpen(Masqueraded)): Masqueraded,
	} {
		if got := Decide(Node{Pods: []*v1.Pod{silent}, OptedIn: anyNamespace, Mode: forwarding.Auto, Paths: paths}).Verdicts["1"]; got.Reason != want {
			t.Errorf("with the gate %q, the silent pod is told %v", forwarding.Gate(silent).Reason, got)
		}
	}
}

func TestNoModeIsAdvisedBesideABlockedPod(t *testing.T) {
	for other, want := range map[Path]bool{Unknown: true, Blocked: false} {
		node := Node{Pods: []*v1.Pod{pod(1, "udp", 80)}, OptedIn: anyNamespace, Mode: forwarding.Auto, Paths: Paths{netip.MustParseAddr("10.0.0.2"): other}}
		if message := Decide(node).Verdicts["1"].Message; strings.Contains(message, "agent.mode") != want {
			t.Errorf("beside a pod whose path is %s, the message is %q", other, message)
		}
	}
}

func TestWhomToProbe(t *testing.T) {
	node := Node{OptedIn: anyNamespace, Pods: []*v1.Pod{
		pod(1, "7777/udp", 80), pod(2, "", 0), pod(3, "", 0, onHost), pod(4, "", 0, finished),
	}}
	decided := Decide(node)
	if got, want := fmt.Sprint(decided.Targets(), node.Bystanders(decided)), "map[10.0.0.1:{7777 1}] map[10.0.0.2:{9 2}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSymmetricOnTheHostNetwork(t *testing.T) {
	got := decide(pod(1, "udp,count=2,symmetric", 80, onHost, optedOut), pod(2, "udp", 90, onHost), pod(3, "udp,symmetric", 91, onHost, finished))
	if ports := got.Symmetric.HostPorts.String(); ports != "80-81" || len(got.Forwards) > 0 {
		t.Errorf("the symmetric ports are %s, and the forwards %v", ports, got.Forwards)
	}
}
