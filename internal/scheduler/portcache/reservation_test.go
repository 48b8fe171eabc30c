package portcache

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/test/testenv"
)

func TestReservationLastsUntilTheSnapshotShowsTheRecord(t *testing.T) {
	r := newRig(t, "7000-7001")
	first := r.begin(r.pod("p: tcp")).reserve("n1")

	// The bind is confirmed in the middle of the next cycle, whose snapshot has the assumed copy.
	second := r.begin(r.pod("p: tcp"))
	first.confirm()
	if second = second.reserve("n1"); second.port() == first.port() || r.fits("p: tcp") {
		t.Fatalf("the pods got %d and %d, and a third fits: %v", first.port(), second.port(), r.fits("p: tcp"))
	}
	second.confirm()
	r.begin(r.pod("p: udp")).reserve("n1")
	if len(r.reservedOn) != 1 || r.fits("p: tcp") {
		t.Errorf("%d reservations are left, want only the last; or the confirmed pods hold nothing", len(r.reservedOn))
	}
}

func TestOneSnapshotServesSeveralReserves(t *testing.T) {
	r := newRig(t, "7000-7002")
	static, a, b := r.begin(testenv.WithHostPort(r.pod(), "", 7001, v1.ProtocolTCP)), r.begin(r.pod("p: tcp,sticky")), r.begin(r.pod("p: tcp,sticky"))
	last := r.begin(r.pod("p: tcp"))
	static.reserve("n1")
	if a, b := a.reserve("n1").port(), b.reserve("n1").port(); min(a, b) != 7000 || max(a, b) != 7002 {
		t.Errorf("the pods got %d and %d", a, b)
	}
	if r.Reserve(CycleOf(last.state), last.pod, "n1", nil, false) == nil {
		t.Error("Reserve succeeds on a full node")
	}
}

func TestBoundPodOutranksItsReservation(t *testing.T) {
	r := newRig(t, "7000-7001")
	c := r.begin(r.pod("p: tcp,port=7000")).reserve("n1")
	CycleOf(c.state).Ports[0].Port = 7001 // as if another scheduler had bound it first
	c.confirm()
	if !r.fits("p: tcp,port=7000") || r.fits("p: tcp,port=7001") {
		t.Error("the pod holds what was reserved, not what it was given")
	}
}

// nextPort returns the port that a new pod would get on n1, if no pod has moved rotation from the pool's start.
func (r *rig) nextPort() int {
	r.node("n1").history.Seed = 0
	a := r.begin(r.pod("p: tcp")).reserve("n1")
	a.rollBack()
	return a.port()
}

func TestFreedPortsWaitForTheReuseDelay(t *testing.T) {
	// Our handler and the snapshot learn of a deletion in either order.
	for name, leave := range map[string]func(*rig, *v1.Pod){
		"seen by the snapshot alone": func(r *rig, pod *v1.Pod) { r.fits("p: tcp"); r.must(r.scheduler.RemovePod(logger, pod)) },
		"between two snapshots":      func(r *rig, pod *v1.Pod) { r.must(r.scheduler.RemovePod(logger, pod)) },
		"seen by the handler first":  func(r *rig, pod *v1.Pod) { r.PodLeft(pod); r.must(r.scheduler.RemovePod(logger, pod)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "7000-7001")
			r.KeepHistory(0) // another profile's shorter delay changes nothing
			leave(r, r.begin(r.pod("p: tcp,port=7000")).reserve("n1").confirm())
			soon := r.nextPort()
			r.clock.Step(59 * time.Second)
			late := r.nextPort()
			r.clock.Step(time.Second)
			if after := r.nextPort(); soon != 7001 || late != 7001 || after != 7000 {
				t.Errorf("got %d at once, %d after 59s and %d after 60s", soon, late, after)
			}
		})
	}
}

func TestReuseDelayRunsFromTheDeletion(t *testing.T) {
	r := newRig(t, "7000-7001")
	pod := r.begin(r.pod("p: tcp,port=7000")).reserve("n1").confirm()
	r.fits("p: tcp")
	r.PodLeft(pod)
	r.must(r.scheduler.RemovePod(logger, pod))
	r.clock.Step(time.Minute)
	// No cycle has seen the node without the pod until now.
	if port := r.nextPort(); port != 7000 {
		t.Errorf("got %d a minute after 7000 was freed", port)
	}
}

func TestPortsOfInitContainersAreAvoided(t *testing.T) {
	r := newRig(t, "7000-7001")
	pod := r.pod()
	pod.Spec.NodeName, pod.Spec.InitContainers = "n1", testenv.WithHostPort(r.pod(), "", 7000, v1.ProtocolTCP).Spec.Containers
	r.must(r.scheduler.AddPod(logger, pod))
	if port := r.nextPort(); port != 7001 {
		t.Errorf("got %d beside an init container on 7000", port)
	}
}

// simulate tries a new pod out on n1 and undoes that, as a gang's cycle does.
func (r *rig) simulate() attempt {
	r.node("n1").history.Seed = 0
	a := r.begin(r.pod("p: tcp")).on("n1")
	r.must(r.Reserve(CycleOf(a.state), a.pod, "n1", nil, true))
	r.Unreserve(a.pod.UID)
	return a
}

func TestSimulationDoesNotMoveRotation(t *testing.T) {
	r := newRig(t, "7000-7009")
	if tried, next := r.simulate().port(), r.nextPort(); tried != 7000 || next != 7000 {
		t.Errorf("the simulation got %d, and the next pod %d", tried, next)
	}
}

func TestSimulatedPortIsKeptOnlyIfItIsStillFree(t *testing.T) {
	r := newRig(t, "7000-7001")
	first, second := r.simulate(), r.simulate()
	if a, b := first.reserve("n1").port(), second.reserve("n1").port(); a != 7000 || b != 7001 {
		t.Errorf("two pods that were each tried with 7000 got %d and %d", a, b)
	}
}

func TestReservationOutlivesItsNode(t *testing.T) {
	r := newRig(t, "7000")
	r.begin(r.pod("p: tcp")).reserve("n1")
	r.removeNode("n1")
	r.Prune()
	r.setNode("n1", nil)
	if r.fits("p: tcp") {
		t.Error("the port of a bind in flight is free once the node is back")
	}
}
