package portcache

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

var (
	events = flag.Int("events", 50_000, "how many events TestCacheAgreesWithAFreshReading runs")
	seed   = flag.Uint64("seed", 1, "the seed of those events")
)

// After any order of events, the cache answers as a reading of the NodeInfo from nothing
// does, gives no port twice, and is empty once the pods and nodes are gone.
func TestCacheAgreesWithAFreshReading(t *testing.T) {
	m := &model{rig: newRig(t, "7000-7007"), Rand: rand.New(rand.NewPCG(*seed, 0)), reserved: map[*v1.Pod][]podports.Holding{}, tally: map[string]int{}}
	for m.events < *events {
		m.background()
		for range m.IntN(4) {
			m.filterPod() // leaves the nodes unchanged, so that the next cycle finds their views
		}
		if m.IntN(8) == 0 {
			m.scheduleGang()
		} else {
			m.schedulePod()
		}
	}
	t.Log(m.events, "events:", m.tally)
	for _, outcome := range []string{"fit", "refusal", "summary in the index", "reserve refused", "gang committed", "gang failed"} {
		if m.tally[outcome] == 0 {
			t.Errorf("no event led to a %q", outcome)
		}
	}

	for len(m.assumed)+len(m.bound)+len(m.pending) > 0 {
		m.rollBackOne()
		m.deleteBound()
		m.runPending()
	}
	clear(m.existing)
	m.Prune()
	m.views.update()
	for name := range m.nodes.Range {
		t.Errorf("node %s is remembered", name)
	}
	if len(m.reservedOn) > 0 || m.views.views != 0 || slices.ContainsFunc(m.views.buckets, func(b bucket) bool { return b.view != nil }) {
		t.Errorf("%d reservations, or some views, are left", len(m.reservedOn))
	}
}

// model plays the scheduler and the cluster around it.
type model struct {
	*rig
	*rand.Rand
	assumed []attempt
	bound   []*v1.Pod
	// reserved has the ports of each assumed copy, until the cache is told to drop them.
	reserved map[*v1.Pod][]podports.Holding
	// given has the pods that the cache gave ports to, until they fail or are deleted.
	given []grant
	// pending has the second halves of events that the cache and the scheduler learn of separately.
	pending []func()
	events  int
	tally   map[string]int
}

type grant struct {
	assumed *v1.Pod
	ports   []podports.Holding
}

func pick[T any](m *model, from ...T) T { return from[m.IntN(len(from))] }

// take removes a random element.
func take[T any](m *model, from *[]T) (element T, ok bool) {
	if len(*from) == 0 {
		return element, false
	}
	i := m.IntN(len(*from))
	element = (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return element, true
}

func (m *model) count(event string) { m.events++; m.tally[event]++ }

func (m *model) nodeName() string { return pick(m, "n1", "n2", "n3") }

func (m *model) newPod() *v1.Pod {
	if m.IntN(5) == 0 {
		return testenv.WithHostPort(m.pod(), pick(m, "", "192.0.2.1"), int32(7006+m.IntN(4)), v1.ProtocolTCP)
	}
	return m.pod(pick(m, "p: tcp", "p: tcp,sticky", "p: udp", "p: tcp+udp", "p: tcp,count=3", "p: udp,count=2,align=2", fmt.Sprint("p: tcp,port=", 7000+m.IntN(8))))
}

// background runs some of the events that do not wait for a scheduling cycle to end.
func (m *model) background() {
	for range m.IntN(6) {
		pick(m, m.confirmOne, m.confirmOne, m.rollBackOne, m.deleteAssumed, m.deleteBound, m.addForeign, m.updateBound, m.changeNode, m.runPending, m.runPending, m.runPending, m.runPending)()
	}
	m.clock.Step(time.Duration(m.IntN(10)) * time.Second)
}

func (m *model) runPending() {
	if run, ok := take(m, &m.pending); ok {
		m.count("delayed half")
		run()
	}
}

// eitherOrder runs one of the two now and the other later.
func (m *model) eitherOrder(a, b func()) {
	if m.IntN(2) == 0 {
		a, b = b, a
	}
	a()
	m.pending = append(m.pending, b)
}

// end notes that the pod no longer has a claim to its ports.
func (m *model) end(pod *v1.Pod) {
	m.given = slices.DeleteFunc(m.given, func(g grant) bool { return g.assumed.UID == pod.UID })
}

func (m *model) dropReservation(pod *v1.Pod) {
	for assumed := range m.reserved {
		if assumed.UID == pod.UID {
			delete(m.reserved, assumed)
		}
	}
}

func (m *model) confirmOne() {
	if a, ok := take(m, &m.assumed); ok {
		m.count("confirm")
		m.bound = append(m.bound, a.confirm())
	}
}

func (m *model) rollBackOne() {
	if a, ok := take(m, &m.assumed); ok {
		m.count("forget")
		m.end(a.pod)
		m.dropReservation(a.pod)
		m.Unreserve(a.pod.UID)
		m.pending = append(m.pending, func() { m.must(m.scheduler.ForgetPod(logger, a.pod)) })
	}
}

func (m *model) deleteAssumed() {
	if a, ok := take(m, &m.assumed); ok {
		m.count("delete assumed")
		m.end(a.pod)
		m.eitherOrder(func() { m.dropReservation(a.pod); m.PodLeft(a.on("").pod) }, func() { m.must(m.scheduler.ForgetPod(logger, a.pod)) })
	}
}

func (m *model) deleteBound() {
	if pod, ok := take(m, &m.bound); ok {
		m.count("delete bound")
		m.end(pod)
		m.eitherOrder(func() { m.dropReservation(pod); m.PodLeft(pod) }, func() { m.must(m.scheduler.RemovePod(logger, pod)) })
	}
}

// addForeign adds a pod that another scheduler bound. It has no record, so its annotations decide what it holds.
func (m *model) addForeign() {
	if len(m.bound) < 12 {
		m.count("add")
		pod := m.newPod()
		pod.Spec.NodeName = m.nodeName()
		m.must(m.scheduler.AddPod(logger, pod))
		m.bound = append(m.bound, pod)
	}
}

func (m *model) updateBound() {
	if old, ok := take(m, &m.bound); ok {
		m.count("update")
		pod := old.DeepCopy()
		pod.ResourceVersion, pod.Annotations[podports.PortPrefix+"p"] = m.nextVersion(), fmt.Sprint(7000+m.IntN(8))
		m.must(m.scheduler.UpdatePod(logger, old, pod))
		m.bound = append(m.bound, pod)
	}
}

func (m *model) changeNode() {
	m.count("node")
	if name := m.nodeName(); m.existing[name] != nil && m.IntN(4) == 0 {
		m.removeNode(name)
		m.pending = append(m.pending, m.Prune)
	} else {
		m.setNode(name, pick(m, nil, nil, map[string]string{nodeconfig.ReservedKey: "7000-7001"}, map[string]string{nodeconfig.PoolPrefix + "default": "7002-7006"}))
	}
}

// fresh answers from info alone, with nothing that the cache has kept.
func (m *model) fresh(a attempt, info fwk.NodeInfo) *allocator.Refusal {
	var held []podports.Holding
	var nominees []*allocator.Demand
	for _, podInfo := range info.GetPods() {
		pod := podInfo.GetPod()
		if pod.Spec.NodeName == "" {
			nominees = append(nominees, m.demand(pod))
			continue
		}
		ports, isReserved := m.reserved[pod]
		if !isReserved {
			ports, _ = podports.Holdings(pod)
		}
		held = append(held, ports...)
	}
	return new(allocator.NewNode(nodeconfig.New(info.Node()), held)).Fit(CycleOf(a.state).Demand, nominees)
}

// check compares the cache's answer with the fresh one, and reports whether the pod fits.
func (m *model) check(event string, a attempt, info fwk.NodeInfo, simulated bool) bool {
	m.count(event)
	if m.views.find(info.GetGeneration()) != nil {
		m.tally["summary in the index"]++
	}
	got, want := a.fit(info, simulated), m.fresh(a, info)
	if got != want && (got == nil || want == nil || *got != *want) {
		m.Fatalf("event %d, a %s of %v %v on %s: the cache says %v, and a fresh reading %v", m.events, event, a.pod.Annotations, podports.Static(a.pod), info.Node().Name, got, want)
	}
	m.tally[map[bool]string{true: "fit", false: "refusal"}[got == nil]]++
	return got == nil
}

func (m *model) someNodes() (infos []fwk.NodeInfo) {
	for range m.IntN(4) {
		if info, err := m.snapshot.Get(m.nodeName()); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}

func (m *model) filterPod() (attempt, []fwk.NodeInfo) {
	a, infos := m.begin(m.newPod()), m.someNodes()
	for _, info := range infos {
		if m.IntN(4) == 0 {
			m.check("nomination", a, m.withNominee(info), false)
		}
		m.check("filter", a, info, false)
		if pods := info.GetPods(); len(pods) > 0 && m.IntN(4) == 0 {
			without := info.Snapshot()
			m.must(without.RemovePod(logger, pick(m, pods...).GetPod()))
			m.check("preemption", a, without, false)
		}
	}
	return a, infos
}

func (m *model) schedulePod() {
	a, infos := m.filterPod()
	if len(infos) == 0 {
		return
	}
	// The cluster moves on between Filter and Reserve, and the snapshot does not.
	m.background()
	info, seen := infos[0], infos[0]
	var nominated []fwk.PodInfo
	if m.IntN(4) == 0 {
		seen = m.withNominee(info)
		nominated = seen.GetPods()[len(info.GetPods()):]
	}
	want := m.fresh(a, seen)
	if err := m.assume(a.on(info.Node().Name), nominated); (err == nil) != (want == nil) {
		m.Fatalf("event %d: Reserve says %v, and a fresh reading %v", m.events, err, want)
	}
}

func (m *model) withNominee(info fwk.NodeInfo) fwk.NodeInfo {
	with := info.Snapshot().(*framework.NodeInfo)
	with.AddPod(m.newPod())
	return with
}

// assume puts the pod in the scheduler's cache and reserves its ports, which no other pod may have been given.
func (m *model) assume(a attempt, nominated []fwk.PodInfo) error {
	m.count("assume")
	m.must(m.scheduler.AssumePod(logger, a.pod))
	cycle := CycleOf(a.state)
	if err := m.Reserve(cycle, a.pod, a.pod.Spec.NodeName, nominated, false); err != nil {
		m.tally["reserve refused"]++
		a.rollBack()
		return err
	}
	ports := portsOf(a)
	for _, other := range m.given {
		for _, port := range ports {
			if other.assumed.Spec.NodeName == cycle.Node && slices.ContainsFunc(other.ports, port.Overlaps) {
				m.Fatalf("event %d: %s is given twice on %s", m.events, port, cycle.Node)
			}
		}
	}
	m.reserved[a.pod], m.given, m.assumed = ports, append(m.given, grant{a.pod, ports}), append(m.assumed, a)
	return nil
}

func portsOf(a attempt) []podports.Holding {
	return append(podports.Static(a.pod), podports.ToHoldings(CycleOf(a.state).Ports)...)
}

// scheduleGang tries pods out on the snapshot, undoes that, and may then commit them with no new snapshot.
func (m *model) scheduleGang() {
	m.refresh()
	var members []attempt
	commit := m.IntN(4) > 0
	for _, info := range m.someNodes() {
		a := m.beginOnSnapshot(m.newPod())
		if !m.check("simulation", a, info, true) {
			commit = false
			break
		}
		a = a.on(info.Node().Name)
		podInfo, err := framework.NewPodInfo(a.pod)
		m.must(err)
		m.must(m.snapshot.AssumePod(podInfo))
		m.must(m.Reserve(CycleOf(a.state), a.pod, info.Node().Name, nil, true))
		m.reserved[a.pod], members = portsOf(a), append(members, a)
	}
	for _, a := range slices.Backward(members) {
		m.dropReservation(a.pod)
		m.Unreserve(a.pod.UID)
		m.must(m.snapshot.ForgetPod(logger, a.pod))
	}
	if !commit {
		m.tally["gang failed"]++
		return
	}
	for _, a := range members {
		tried := portsOf(a)
		if err := m.assume(a, nil); err != nil || !slices.Equal(portsOf(a), tried) {
			m.Fatalf("event %d: a member that was tried with %v gets %v, %v", m.events, tried, portsOf(a), err)
		}
	}
	m.tally["gang committed"]++
}
