package faults

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/faults/ledger"
	"hostports.dev/scheduler/test/testenv"
)

var (
	seed          = flag.Uint64("seed", 1, "seed of the random faults")
	rounds        = flag.Int("rounds", 4, "rounds of random faults, each with a change of leader")
	bindsPerRound = flag.Int("binds", 200, "least number of binds in a round")
)

// rig is two replicas on a cluster whose pods churn.
type rig struct {
	t          *testing.T
	cluster    *testenv.Cluster
	api        *client.Client
	history    *history
	replicas   []*replica
	controller testenv.Controller
	stock      *controlplane.Process
	injector   *injector
	churn      *churn
	random     *rand.Rand
	seed       uint64
	nodes      int
	// steps returns the disturbances of a round.
	steps func(round int) []func()
	// claimants take turns from round to round.
	claimants []*v1.Pod
	// fence installs the fencing policy, once.
	fence func()
	// inOutage is set while the control plane may not answer, so that no controller can be started.
	inOutage bool
}

// TestRandomFaults has the fencing policy in the second half of its rounds.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	r := newOneServerRig(t, *seed, 1)
	defer r.report(time.Now())
	for round := range *rounds {
		if round == (*rounds+1)/2 {
			r.fence()
		}
		t.Logf("round %d: %+v", round+1, r.round(round))
	}
	if all := r.history.totals(); all.BindsBesideClaims == 0 || all.BindsBesideKept == 0 || all.BindsBesideEndpoints == 0 || all.BindsBesideMembers == 0 {
		t.Errorf("one of the checker's rules never had a say: %+v", all.Counts)
	}
	if r.churn.refused.Load() == 0 {
		t.Error("no pod ever had to wait for ports: the pools are too large to prove anything")
	}
}

func newOneServerRig(t *testing.T, seed uint64, scale int) *rig {
	r := newRig(t, newCluster(t, oneServer), seed, scale, shortLease)
	r.steps = r.oneServerSteps
	return r
}

// oneServerSteps changes the leader, and puts the new one through every disturbance.
func (r *rig) oneServerSteps(round int) []func() {
	steps := append(r.withoutController(func() { r.changeLeader(ousters[round%len(ousters)]) }), r.mildSteps(round)...)
	// These two may change the leader as well.
	if round%5 == 0 {
		steps = slices.Insert(steps, 0, r.killAtRandom)
	}
	if round%9 == 3 {
		steps = slices.Insert(steps, 0, r.restartAPIServer)
	}
	return steps
}

// mildSteps returns the disturbances that a leader should outlast, and any more, in random order.
func (r *rig) mildSteps(round int, more ...func()) []func() {
	steps := append(more, r.delayWatch, r.cutWatch, r.expireWatch, r.replaceNode, r.editPool, r.releaseStrangers)
	if round%4 == 2 {
		steps = append(steps, r.killController)
	}
	if round%4 == 1 {
		steps = append(steps, r.resetConnections)
	}
	r.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	return steps
}

// newRig puts the replicas on different API servers, if there are several. For
// each unit of scale it has three nodes, and pods enough to keep them full.
func newRig(t *testing.T, c *testenv.Cluster, seed uint64, scale int, lease string) *rig {
	c.Install(t, "--set=defaultPool=,policies.fencing=false")
	pods := c.Client.CoreV1().Pods(namespace)
	r := &rig{t: t, cluster: c, api: apiOf(t, c), history: follow(t, c), random: rand.New(rand.NewPCG(seed, 0)), seed: seed, nodes: 3 * scale}
	r.fence = sync.OnceFunc(func() {
		installFencingPolicy(t, c)
		t.Log("the fencing policy is on")
	})
	r.injector = &injector{ctx: t.Context(), pods: pods, random: rand.New(rand.NewPCG(seed, 1)), counts: map[string]int{}}
	r.churn = newChurn(c, r.history, scale)
	r.churn.claims = r.api.Claims(namespace)
	r.addNeighbours()
	r.addClaimants()
	for name, pool := range pools {
		r.setPool(name, pool.First, pool.Last)
	}
	for i := range r.nodes {
		r.addNode(i)
	}
	for i := range 2 {
		server := c.ConfigFor(c.APIServers[i%len(c.APIServers)])
		server.BearerToken = c.Token(t, testenv.ChartNamespace, "hostport-scheduler")
		replica := newReplica(t, server, testenv.Program(t, "scheduler"), config("{poolSource: API}", lease))
		replica.Intercept(r.injector.interceptor(replica))
		r.replicas = append(r.replicas, replica)
	}
	return r
}

// round takes the steps under churn, and then audits the leader. Leaks live in a
// leader's memory, so the steps that change the leader must come first.
func (r *rig) round(number int) ledger.Counts {
	steps := r.steps(number)
	claimed, leave, comeBack := r.bindClaimant(r.claimants[(number+number/len(ousters))%len(r.claimants)])
	r.createStrangers(claimed)
	leave, leaders := sync.OnceFunc(leave), r.history.totals().leaders
	finish, stopChurn := context.WithCancel(r.t.Context())
	defer stopChurn()
	churned, drained := context.WithCancel(r.t.Context())
	random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	go func() {
		defer drained()
		r.churn.run(r.t.Context(), finish, random)
	}()
	before := r.counts()
	r.injector.active.Store(true)

	target := r.history.totals().Binds + *bindsPerRound
	for _, step := range steps {
		r.awaitBinds(*bindsPerRound / (len(steps) + 2))
		if step(); r.history.totals().leaders > leaders {
			leave()
		}
	}
	leave()
	r.awaitBinds(max(target-r.history.totals().Binds, slots))

	r.injector.active.Store(false)
	after := r.counts()
	r.await(r.history.meeting)
	r.await(r.history.misleading)
	r.removeStrangers()
	stopChurn()
	r.await(func() error {
		if err := r.deleteClaims(claimant); err != nil {
			return err
		} else if churned.Err() == nil {
			return fmt.Errorf("pods still wait although the rest are gone: %s", r.waiting())
		}
		return unless(r.injector.inFlight.Load() == 0, "late binds are still in flight")
	})
	comeBack()
	r.audit()
	return ledger.Counts{Binds: after.Binds - before.Binds, Hit: after.Hit - before.Hit, Faults: after.Faults - before.Faults, LeaderChanges: after.LeaderChanges - before.LeaderChanges}
}

// counts returns those of the rig's whole life.
func (r *rig) counts() ledger.Counts {
	all := r.history.totals()
	counts := ledger.Counts{Binds: all.Binds, Hit: int(r.injector.hit.Load()), LeaderChanges: all.leaders - 1}
	for _, count := range r.injector.counted() {
		counts.Faults += count
	}
	return counts
}

// audit asks, on each node, for every port of every pool in every protocol.
func (r *rig) audit() {
	var requests []string
	for name, pool := range pools {
		requests = append(requests, fmt.Sprintf("%s: tcp+udp+sctp,count=%d,pool=%[1]s", name, pool.Last-pool.First+1))
	}
	want := r.history.totals().Binds + r.nodes
	for i := range r.nodes {
		pod := testenv.Pod(namespace, "all-of-"+nodeName(i), requests...)
		pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: nodeName(i)}
		r.await(func() error {
			_, err := r.cluster.Client.CoreV1().Pods(namespace).Create(r.t.Context(), pod, metav1.CreateOptions{})
			return ignore(apierrors.IsAlreadyExists, err)
		})
	}
	r.await(func() error {
		if err := r.deleteClaims(""); err != nil {
			return err
		} else if r.history.totals().Binds < want {
			return fmt.Errorf("ports were lost: %s", r.waiting())
		}
		return nil
	})
	deleteAllPods(r.t, r.cluster)
	r.history.wantClean(r.t)
}

// await keeps the replicas running until check passes.
func (r *rig) await(check func() error) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		for _, replica := range r.replicas {
			replica.revive()
		}
		r.reviveController()
		r.reviveStockScheduler()
		if len(r.history.totals().violations) > 0 {
			r.history.wantClean(r.t)
		}
		return check()
	})
}

func (r *rig) awaitBinds(more int) {
	r.t.Helper()
	want := r.history.totals().Binds + more
	r.await(func() error {
		got := r.history.totals().Binds
		return unless(got >= want, "scheduling has stalled at %d binds of %d", got, want)
	})
}

// waiting describes the unbound pods.
func (r *rig) waiting() string {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	var text strings.Builder
	for key, pod := range r.history.pods {
		if pod.Spec.NodeName == "" {
			fmt.Fprintf(&text, "\n%s (%s) %v: %s", key, pod.UID, pod.Annotations, testenv.WhyPending(pod))
		}
	}
	return text.String()
}

func (r *rig) report(start time.Time) {
	counts := r.injector.counted()
	for _, fault := range slices.Sorted(maps.Keys(counts)) {
		r.t.Logf("%6d %s", counts[fault], fault)
	}
	all := r.history.totals()
	r.t.Logf("%d claims were written, %d pods came to their nodes without our scheduler, and it stopped %d pods", all.Claims, all.ForeignBinds, all.Rejections)
	r.t.Logf("claims that were over a limit: %q", r.droppedClaims())
	r.t.Logf("binds were checked %d times against a claim, %d against kept ports, %d against an endpoint and %d against a group's number",
		all.BindsBesideClaims, all.BindsBesideKept, all.BindsBesideEndpoints, all.BindsBesideMembers)
	r.t.Logf("seed %d: %d binds (%d with host ports), %d pods that had to wait, %d faults, %d leader changes, %d violations in %s",
		r.seed, all.Binds, all.BindsWithPorts, r.churn.refused.Load(), r.counts().Faults, all.leaders-1, len(all.violations), time.Since(start).Round(time.Second))
}
