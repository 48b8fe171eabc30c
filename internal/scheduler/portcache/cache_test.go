package portcache

import (
	"testing"

	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func TestPreemptionCopiesLeaveTheNodeAlone(t *testing.T) {
	r := newRig(t, "7000")
	victim := r.begin(r.pod("p: tcp")).reserve("n1")
	a := r.begin(r.pod("p: tcp"))
	_ = a.fit(r.info("n1"), false) // caches the view
	cached, without := r.node("n1").view.Load(), r.info("n1").Snapshot()
	r.must(without.RemovePod(logger, victim.pod))
	if a.fit(without, false) != nil || r.node("n1").view.Load() != cached || a.fit(r.info("n1"), false) == nil {
		t.Error("removing a victim from a copy does not free its port there, or affects the real node")
	}
}

func TestEditedRecordFreesNothing(t *testing.T) {
	r := newRig(t, "7000")
	pod := r.begin(r.pod("p: tcp")).reserve("n1").confirm()
	r.fits("p: tcp")
	wiped := pod.DeepCopy()
	wiped.Annotations, wiped.ResourceVersion = nil, r.nextVersion()
	r.must(r.scheduler.UpdatePod(logger, pod, wiped))
	if r.fits("p: tcp") {
		t.Error("the port of a running pod is free")
	}
}

func TestEveryNomineeInTheNodeInfoCounts(t *testing.T) {
	r := newRig(t, "7000")
	a, nominee := r.begin(r.pod("p: tcp")), r.pod("p: tcp")
	nominee.Spec.Priority = new(int32(-1))
	info := r.info("n1").Snapshot().(*framework.NodeInfo)
	if info.AddPod(nominee); a.fit(info, false) == nil {
		t.Error("no room is left for a nominee of negative priority")
	}
}
