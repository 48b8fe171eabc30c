package foreign

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func pod(uid, scheduler, node string) *v1.Pod {
	pod := testenv.WithHostPort(testenv.Pod("ns", "a"), "192.0.2.1", 7000, v1.ProtocolTCP)
	pod.UID, pod.Spec.SchedulerName, pod.Spec.NodeName = types.UID(uid), scheduler, node
	return pod
}

func TestOneNamespaceCannotWithholdAPool(t *testing.T) {
	p, greedy, modest := &Ports{IsOurs: func(string) bool { return false }}, pod("1", "other", ""), pod("2", "other", "")
	for port := range int32(10000) {
		testenv.WithHostPort(greedy, "", 20000+port, v1.ProtocolTCP)
	}
	modest.Namespace = "modest"
	p.PodChanged(nil, greedy)
	p.PodChanged(nil, modest)
	if got := len(p.Withheld()); got != podports.MaxTallied+1 {
		t.Errorf("%d ports are withheld, want the limit and one", got)
	}
}

func TestListenersAreAvoidedOnEveryNode(t *testing.T) {
	p, node := &Ports{}, testenv.Node("n1")
	node.Annotations[nodeconfig.ListeningKey] = "25000"
	p.NodeChanged(nil, node)
	if got := fmt.Sprint(p.Avoided(), p.Withheld()); got != "[25000/TCP+UDP+SCTP] []" {
		t.Errorf("avoided and withheld are %s", got)
	}
	if p.NodeChanged(node, nil); len(p.Avoided()) > 0 {
		t.Errorf("%v are avoided after the node has gone", p.Avoided())
	}
}

func TestPortsFollowThePods(t *testing.T) {
	waiting, bound, second, handedOver := pod("1", "other", ""), pod("1", "other", "n1"), pod("2", "other", ""), pod("3", "ours", "")
	handedOver.Annotations[podports.HandedOverKey] = "true"
	const none, one = "[]", "[7000/TCP]"
	for name, c := range map[string]struct {
		changes                          [][2]*v1.Pod
		withheld, withheldLater, avoided string
		released                         int
	}{
		"waiting":                   {[][2]*v1.Pod{{nil, waiting}, {waiting, waiting}}, one, one, one, 0},
		"just bound":                {[][2]*v1.Pod{{nil, waiting}, {waiting, bound}}, one, none, one, 1},
		"bound from the start":      {[][2]*v1.Pod{{nil, bound}}, none, none, one, 0},
		"gone":                      {[][2]*v1.Pod{{nil, waiting}, {waiting, bound}, {bound, nil}}, one, none, none, 1},
		"one of two gone":           {[][2]*v1.Pod{{nil, waiting}, {nil, second}, {waiting, nil}}, one, one, one, 1},
		"replaced under its name":   {[][2]*v1.Pod{{nil, bound}, {bound, second}}, one, one, one, 0},
		"our own":                   {[][2]*v1.Pod{{nil, pod("1", "ours", "")}}, none, none, none, 0},
		"handed to us by admission": {[][2]*v1.Pod{{nil, handedOver}}, none, none, one, 0},
	} {
		clock, released := testingclock.NewFakeClock(time.Now()), 0
		p := &Ports{IsOurs: func(name string) bool { return name == "ours" }, Released: func([]podports.Holding) { released++ }, Clock: clock}
		for _, change := range c.changes {
			p.PodChanged(change[0], change[1])
			p.Avoided()
		}
		withheld := p.Withheld()
		clock.Step(settleTime)
		if got, want := fmt.Sprintln(withheld, p.Withheld(), p.Avoided(), released), fmt.Sprintln(c.withheld, c.withheldLater, c.avoided, c.released); got != want {
			t.Errorf("%s: withheld, withheld later, avoided and releases are %swant %s", name, got, want)
		}
	}
}
