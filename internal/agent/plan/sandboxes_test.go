package plan

import (
	"net/netip"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

func TestSandboxChangesWithThePodOrItsContainers(t *testing.T) {
	runs := func(id string, ready bool) change {
		return func(p *v1.Pod) { p.Status.ContainerStatuses = []v1.ContainerStatus{{ContainerID: id, Ready: ready}} }
	}
	sandbox := func(p *v1.Pod) string {
		return Decide(Node{OptedIn: func(string) bool { return true }, Pods: []*v1.Pod{p}}).Sandboxes[netip.MustParseAddr("10.0.0.1")]
	}
	first := sandbox(pod(1, "tcp", 20000, runs("a", true)))
	for name, test := range map[string]struct {
		pod  *v1.Pod
		same bool
	}{
		"no longer ready": {pod(1, "tcp", 20000, runs("a", false)), true},
		"started again":   {pod(1, "tcp", 20000, runs("b", true)), false},
		"another pod":     {pod(2, "tcp", 20000, runs("a", true), addresses("10.0.0.1")), false},
	} {
		if got := sandbox(test.pod); got == "" || (got == first) != test.same {
			t.Errorf("%s: the sandbox went from %q to %q", name, first, got)
		}
	}
	if got := sandbox(pod(1, "", 0)); got != "" {
		t.Errorf("a pod without a forward has the sandbox %q", got)
	}
}

func TestLostSandboxIsDoubtedUntilTheStatusChanges(t *testing.T) {
	start := time.Unix(0, 0)
	lost := LostSandboxes{}.Next([]*v1.Pod{pod(1, "tcp", 80, condition(v1.PodReadyToStartContainers, v1.ConditionFalse))}, start)
	for name, test := range map[string]struct {
		pod   *v1.Pod
		after time.Duration
		want  Reason
	}{
		"the same status": {pod(1, "tcp", 80), maxDoubt - 1, NoAddress},
		"for too long":    {pod(1, "tcp", 80), maxDoubt, Forwarded},
		"a new address":   {pod(1, "tcp", 80, addresses("10.0.0.9")), 0, Forwarded},
		"a new container": {pod(1, "tcp", 80, func(p *v1.Pod) { p.Status.ContainerStatuses = []v1.ContainerStatus{{ContainerID: "new"}} }), 0, Forwarded},
	} {
		pods := []*v1.Pod{test.pod}
		if got := Decide(Node{OptedIn: anyNamespace, Pods: pods, Lost: lost.Next(pods, start.Add(test.after))}).Verdicts["1"].Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
