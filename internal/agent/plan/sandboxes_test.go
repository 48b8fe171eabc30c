package plan

import (
	"net/netip"
	"testing"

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
