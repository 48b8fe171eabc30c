package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// No controller runs in these tests. test/controller has it beside the scheduler.

const (
	keep       = "p: tcp,keep"
	keptByOurs = "HostPortClaim %s/db keeps 7000/TCP"
	awaitsNode = "the node of the pod's HostPortClaim"
	cordon     = `{"spec":{"unschedulable":true}}`
)

// installClaims installs their CRD, and deletes the test's claims when it ends.
func (e env) installClaims() {
	e.Helper()
	e.install(v1alpha1.HostPortClaims)
	e.Cleanup(func() {
		e.must(e.api().Claims(e.namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
}

// claim writes what the controller would have for a pod that has just left port 7000 of n1.
func (e env) claim(name string, ttl, nodeWait time.Duration) {
	e.Helper()
	e.installClaims()
	object := &v1alpha1.HostPortClaim{}
	(&claims.Claim{
		NamespacedName: types.NamespacedName{Namespace: e.namespace, Name: name}, Terms: claims.Terms{TTL: ttl, NodeWait: nodeWait}, Node: "n1", AwaySince: time.Now(),
		Ports: []podports.Assigned{{Name: "p", Pool: "default", Protocols: podports.TCP, Port: 7000, Count: 1}},
	}).WriteTo(object)
	_, err := e.api().Claims(e.namespace).Create(e.Context(), object, metav1.CreateOptions{})
	e.must(err)
}

// awaitClaim waits for the claim db to say "NODE PORTS AWAY".
func (e env) awaitClaim(want string) {
	e.Helper()
	testenv.Eventually(e, func() error {
		c, err := e.api().Claims(e.namespace).Get(e.Context(), "db", metav1.GetOptions{})
		if got := fmt.Sprint(c.Spec.Node, " ", c.Status.Ports, " ", c.Status.AwaySince != nil); err == nil && got != want {
			err = fmt.Errorf("the claim says %q, want %q", got, want)
		}
		return err
	})
}

// drained has the nodes n1, which is cordoned, and n2. The pod db has a claim on n1.
func drained(t *testing.T, nodeWait time.Duration) env {
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	e.patchNode("n1", cordon)
	e.claim("db", time.Hour, nodeWait)
	e.schedule(poolConfig("7000-7099"))
	return e
}

func (e env) movesBecause(pod *v1.Pod, why string) {
	e.Helper()
	pod = e.gets(e.landsOn(pod, "n2"), 7000)
	if got := cluster.Event(e, pod, "HostPortClaimNotKept"); !strings.Contains(got, "from node n1 to n2 ("+why) {
		e.Errorf("the pod is told %q", got)
	}
}

func TestKeeperWaitsForItsNodeThroughADrain(t *testing.T) {
	e := drained(t, time.Hour)
	pod := e.waits(e.pod("db", keep), awaitsNode)
	e.awaitMetric(1, "hostports_waiting_pods", "profile", ourProfile, "reason", "awaits_node")
	e.patchNode("n1", `{"spec":{"unschedulable":false}}`)
	e.gets(e.landsOn(pod, "n1"), 7000)
	e.awaitClaim("n1 p=7000/TCP false")
}

func TestKeeperThatIsOlderThanTheLeaderWaitsToo(t *testing.T) {
	const nodeWait = 3 * time.Second
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	e.patchNode("n1", cordon)
	e.claim("db", time.Hour, nodeWait)
	created, pod := time.Now().Truncate(time.Second), cluster.Create(t, e.pod("db", keep))
	e.schedule(poolConfig("7000-7099"))
	e.movesBecause(pod, "the node did not take it within 3s")
	e.notBefore(created, nodeWait)
}

func TestKeeperThatMovesKeepsTheRoomItHasMade(t *testing.T) {
	e := drained(t, time.Second)
	victim := e.pod("victim", "p: tcp,count=100")
	victim.Spec.TerminationGracePeriodSeconds = new(int64(600))
	victim = e.binds(victim)
	pod := cluster.Await(t, cluster.Create(t, e.urgent(e.pod("db", keep))), isNominated)
	e.waits(e.pod("replacement", "p: tcp,count=100"), exhausted)
	cluster.Delete(t, victim)
	e.landsOn(pod, "n2")
	if got, want := e.remaining(), "db replacement"; got != want {
		t.Errorf("the pods left are %q, want %q", got, want)
	}
}

// That happens if the node cannot make the pod's volume. The pod would rather have n2, so that it goes there once it may.
func TestKeeperMovesIfItsBindKeepsFailingOnItsNode(t *testing.T) {
	const name = "prebind-on-n1"
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	e.patchNode("n1", `{"spec":{"taints":[{"key":"old","effect":"PreferNoSchedule"}]}}`)
	e.claim(name, time.Hour, time.Second)
	e.scheduleSabotaged("7000-7099")
	e.movesBecause(cluster.Create(t, e.pod(name, keep)), "the node did not take it within 1s")
}

func TestKeeperMovesOnceItsWaitIsOver(t *testing.T) {
	const nodeWait = 3 * time.Second
	e := drained(t, nodeWait)
	created := time.Now().Truncate(time.Second) // as a pod's status has it
	e.movesBecause(cluster.Create(t, e.pod("db", keep)), "the node did not take it within 3s")
	e.notBefore(created, nodeWait)
	e.awaitClaim("n2 p=7000/TCP false")
}

func TestKeeperMovesAtOnceIfItsNodeIsLeaving(t *testing.T) {
	for name, why := range map[string]string{"deleted": "the node is gone", "ToBeDeletedByClusterAutoscaler": "the node is being removed", "karpenter.sh/disrupted": "the node is being removed"} {
		t.Run(name, func(t *testing.T) {
			e := drained(t, time.Hour)
			pod := e.waits(e.pod("db", keep), awaitsNode)
			if name == "deleted" {
				e.must(cluster.Client.CoreV1().Nodes().Delete(t.Context(), "n1", metav1.DeleteOptions{}))
			} else {
				e.patchNode("n1", fmt.Sprintf(`{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, name))
			}
			e.movesBecause(pod, why)
		})
	}
}

func TestClaimOutlastsItsTTLWhileThePodWaits(t *testing.T) {
	const ttl = time.Second
	e := newEnv(t)
	e.node("n1", nil)
	e.claim("db", ttl, time.Hour)
	pod := cluster.Create(t, withCPU(e.pod("db", keep), "100"))
	e.schedule(poolConfig("7000"))
	rival := e.waits(e.pod("rival", "p: tcp"), exhausted)
	// The pods that wait are first counted long after the TTL.
	e.waits(e.pod("witness", "p: tcp,pool=none"), noSuchPool)
	e.awaitMetric(1, "hostports_waiting_pods", "profile", ourProfile, "reason", "unknown_pool")
	cluster.Pending(t, rival, fmt.Sprintf(keptByOurs, e.namespace))

	left := time.Now()
	cluster.Delete(t, pod)
	e.gets(rival, 7000)
	e.notBefore(left, ttl)
}

func TestEachAbsenceHasTheWholeTTL(t *testing.T) {
	const ttl = 4 * time.Second
	e := newEnv(t)
	e.node("n1", nil)
	e.claim("db", ttl, time.Hour)
	e.schedule(poolConfig("7000"))
	time.Sleep(ttl / 2) // the first absence
	pod := e.binds(e.pod("db", keep))
	rival := e.waits(e.pod("rival", "p: tcp"), exhausted)
	left := time.Now()
	cluster.Delete(t, pod)
	e.gets(rival, 7000)
	e.notBefore(left, ttl)
}

func TestKeeperThatIsBoundAndDeletedGetsAClaim(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.installClaims()
	stop := e.schedule(poolConfig("7000"))
	pod := e.binds(e.pod("db", keep))
	rival := e.waits(e.pod("rival", "p: tcp"), exhausted)
	cluster.Delete(t, pod)
	cluster.Pending(t, rival, fmt.Sprintf(keptByOurs, e.namespace))
	e.awaitClaim("n1 p=7000/TCP false")
	stop()

	e.schedule(poolConfig("7000"))
	e.waits(e.pod("later", "p: tcp"), fmt.Sprintf(keptByOurs, e.namespace))
	e.gets(e.binds(e.pod("db", keep)), 7000)
}

func TestClaimEndsWhenThePodIsBackWithNoRequests(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.claim("db", time.Hour, time.Hour)
	e.schedule(poolConfig("7000"))
	rival := e.waits(e.pod("rival", "p: tcp"), fmt.Sprintf(keptByOurs, e.namespace))
	e.binds(e.pod("db"))
	e.gets(rival, 7000)
}

func TestClaimSurvivesAnUnreadableRecord(t *testing.T) {
	for name, record := range map[string]string{"damaged": `{"version":1,"u`, "newer": `{"version":2,"ports":7}`} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.node("n1", nil)
			e.claim("db", time.Hour, time.Hour)
			pod := cluster.BindWithPorts(t, cluster.Create(t, e.pod("db", keep)), "n1", 7000)
			e.patchPod(pod, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q,%q:null}}}`, podports.RecordKey, record, podports.PortPrefix+"p"))
			e.schedule(poolConfig("7000"))
			// Nothing on the pod shows its port any more, so it is the claim that refuses.
			rival := e.waits(e.pod("rival", "p: tcp"), exhausted)
			cluster.Delete(t, pod)
			cluster.Pending(t, rival, fmt.Sprintf(keptByOurs, e.namespace))
		})
	}
}

func TestAnotherNamespaceIsNotToldWhoseClaimItIs(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.claim("secret", time.Hour, time.Hour)
	e.schedule(poolConfig("7000"))
	stranger := newEnv(t)
	for _, pod := range []*v1.Pod{stranger.pod("any", "p: tcp"), stranger.pod("exact", "p: tcp,port=7000"), stranger.static("static", 7000, v1.ProtocolTCP)} {
		pod = stranger.waits(pod, "a HostPortClaim in another namespace")
		if told := testenv.WhyPending(pod) + cluster.Event(t, pod, "FailedScheduling"); strings.Contains(told, "secret") || strings.Contains(told, e.namespace) {
			t.Errorf("pod %s is told %q", pod.Name, told)
		}
	}
}
