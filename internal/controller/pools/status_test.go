package pools

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const profile = "hostport-scheduler"

type rig struct {
	*looptest.Rig
	reporter *reporter
	queue    *looptest.Queue[all]
}

func newRig(t *testing.T, pools ...client.Object) rig {
	r := looptest.New(t, pools...)
	return rig{r, newReporter(r.Env), looptest.NewQueue[all]()}
}

// add and remove also tell the reporter, as the cache would.
func (r rig) add(objects ...client.Object) {
	for _, object := range objects {
		r.Must(r.Client.Create(r.Context(), object))
		r.tell(object)
	}
}

func (r rig) remove(object client.Object) {
	r.Must(r.Client.Delete(r.Context(), object))
	r.tell(object)
}

func (r rig) tell(object client.Object) {
	switch object := object.(type) {
	case *v1.Node:
		r.reporter.nodeChanged(r.Context(), nil, object, r.queue)
	case *v1.Pod:
		r.reporter.podChanged(r.Context(), nil, object, r.queue)
	case *v1alpha1.HostPortClaim:
		r.reporter.claimChanged(r.Context(), nil, object, r.queue)
	}
}

func (r rig) report() {
	r.Helper()
	_, err := r.reporter.reconcile(r.Context(), all{})
	r.Must(err)
}

// expect makes a report, after which "NODES USED FREE READY REASON MESSAGE" must start with want.
func (r rig) expect(name, want string) {
	r.Helper()
	r.report()
	pool := looptest.Pool(name, "")
	r.Read(pool)
	s, ready := pool.Status, pool.Status.Conditions[0]
	if got := fmt.Sprintln(s.Nodes, s.Used, s.Free, ready.Status, ready.Reason, ready.Message); !strings.HasPrefix(got, want) {
		r.Errorf("pool %s has %q, want %q", name, got, want)
	}
}

func (r rig) metricIs(want float64, name, pool string, protocol ...string) {
	r.Helper()
	if got := r.Metric("hostports_pool_"+name, append([]string{pool, profile}, protocol...)...); got != want {
		r.Errorf("%s of %s %v is %v, want %v", name, pool, protocol, got, want)
	}
}

func TestUseFollowsNodesAndPods(t *testing.T) {
	r, narrow := newRig(t, looptest.Pool("default", "7000-7002")), looptest.Node("n1")
	narrow.Annotations[nodeconfig.ReservedKey] = "7002"
	holder := looptest.Bound(looptest.Pod("a/udp", "udp,count=2"), "n1", 7000)
	r.add(narrow, looptest.Node("n2"), holder, looptest.Bound(looptest.Pod("a/tcp", "tcp"), "n1", 7000), looptest.Pod("a/waits", "udp"))
	r.expect("default", "2 2 3 True Serving")
	r.metricIs(2, "nodes", "default")
	r.metricIs(5, "capacity_ports", "default")
	r.metricIs(2, "used_ports", "default", "UDP")
	r.metricIs(1, "used_ports", "default", "TCP")
	r.metricIs(1, "exhausted_nodes", "default", "UDP")
	r.metricIs(0, "exhausted_nodes", "default", "TCP")

	r.remove(holder)
	r.expect("default", "2 1 4")
	r.remove(narrow)
	r.expect("default", "1 0 3")
	if r.queue.Delays[all{}] != period {
		t.Errorf("a report was due after %v", r.queue.Delays[all{}])
	}
}

func TestClaimedPortsAreNotFree(t *testing.T) {
	r := newRig(t, looptest.Pool("night", "19000-19003"))
	hog, claim := looptest.Bound(looptest.Pod("batch/hog", "tcp,count=4,pool=night,keep"), "n1", 19000), &v1alpha1.HostPortClaim{}
	away := claims.For(hog, claims.DefaultTerms)
	away.AwaySince = r.Clock.Now()
	away.WriteTo(claim)
	r.add(looptest.Node("n1"), hog, claim)
	r.expect("night", "1 4 0")
	r.remove(hog)
	r.expect("night", "1 4 0")
	r.metricIs(4, "used_ports", "night", "TCP")
	r.metricIs(1, "exhausted_nodes", "night", "TCP")

	r.Clock.Step(claims.DefaultTerms.TTL + time.Second)
	r.tell(claim)
	r.expect("night", "1 0 4")
}

func TestPoolsThatDoNotServe(t *testing.T) {
	older := looptest.Pool("a", "8000-8001")
	r := newRig(t, older, looptest.Pool("b", "8001-8005"), looptest.Pool("nodeports", "29990-30010"), looptest.Pool("risky", "40000-41000"))
	r.add(looptest.Node("n1"))
	r.expect("b", `0 0 0 False Overlaps ports 8001 belong to the older pool "a"`)
	r.expect("nodeports", `0 0 0 False Invalid spec.ports: Invalid value: "29990-30010": overlaps nodePortRange`)
	r.expect("risky", "1 0 1001 True Serving ports 40000-41000 are in Linux's ephemeral range")
	r.metricIs(1, "ready", "a")
	r.metricIs(0, "ready", "b")
	if events := r.Events(); r.Writes != 4 || len(events) != 2 || !strings.HasPrefix(events[0], "Warning HostPortPoolNotServing") {
		t.Errorf("three reports made %d writes and the events %q", r.Writes, events)
	}

	r.remove(older)
	r.expect("b", "1 0 5 True Serving")
	r.metricIs(-1, "ready", "a")
	r.metricIs(-1, "used_ports", "a", "TCP")
}

func TestPoolsOfTheConfigurationHaveMetrics(t *testing.T) {
	r := newRig(t, looptest.Pool("ignored", "7000"))
	r.Env.Args.PoolSource = config.PoolSourceConfig
	r.Env.Args.SetDefaults()
	r.add(looptest.Node("n1"))
	r.report()
	r.metricIs(9998, "capacity_ports", "default")
	r.metricIs(-1, "ready", "ignored")
	if r.Writes != 0 {
		t.Errorf("there were %d writes", r.Writes)
	}
}

func TestStatusThatCannotBeWritten(t *testing.T) {
	r := newRig(t, looptest.Pool("a", "7000"))
	r.add(looptest.Node("n1"))
	r.Refusal = errors.New("forbidden")
	if _, err := r.reporter.reconcile(t.Context(), all{}); err == nil {
		t.Error("the failure was not returned")
	}
	r.metricIs(1, "nodes", "a")
	r.Refusal = nil
	r.expect("a", "1 0 1 True")
}

func TestStatusUpdatesCauseNoReport(t *testing.T) {
	r, node, pod := newRig(t), looptest.Node("n1"), looptest.Bound(looptest.Pod("a/a", "udp"), "n1", 7000)
	r.reporter.nodeChanged(t.Context(), node, node, r.queue)
	r.reporter.podChanged(t.Context(), pod, pod, r.queue)
	if len(r.queue.Delays) > 0 {
		t.Error("a report is due")
	}
}
