package hostports

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

type countingHandle struct {
	handle
	activated int
}

func (h *countingHandle) Activate(klog.Logger, map[string]*v1.Pod) { h.activated++ }

// Coscheduling refuses a gang's first members in PreFilter. An extender refuses a node after Filter.
func TestOnlyARefusalAfterFilterGivesUpTheClaimsNode(t *testing.T) {
	h, pod := &countingHandle{}, &v1.Pod{}
	pl := &HostPorts{handle: h, shared: &shared{}}
	cycle := &portcache.Cycle{Claim: &claims.Claim{Node: "home"}, Home: func() *fwk.Status { return nil }}
	for want, node := range []string{"home", "other"} {
		isSteeredAway(cycle, node)
		pl.stopSteering(t.Context(), pod, cycle)
		if _, refused := pl.refusedAtHome.Load(pod.UID); h.activated != want || refused != (want == 1) {
			t.Errorf("after Filter on node %s: retried %d times, and gave up: %t", node, h.activated, refused)
		}
	}
}
