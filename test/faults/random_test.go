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

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

var (
	seed          = flag.Uint64("seed", 1, "seed of the random faults")
	rounds        = flag.Int("rounds", 4, "rounds of random faults, each with a change of leader")
	bindsPerRound = flag.Int("binds", 300, "least number of binds in a round")
)

// rig is two replicas on a cluster whose pods churn.
type rig struct {
	t          *testing.T
	cluster    *testenv.Cluster
	history    *history
	replicas   []*replica
	controller *controlplane.Process
	injector   *injector
	churn      *churn
	random     *rand.Rand
	nodes      int
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	r := newRig(t, newCluster(t, oneServer), 1, shortLease)
	r.run(r.oneServerSteps)
}

// oneServerSteps changes the leader, and puts the new one through every disturbance.
func (r *rig) oneServerSteps(round int) []func() {
	steps := slices.Insert(r.mildSteps(round), 0, func() { r.changeLeader(ousters[round%len(ousters)]) })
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
	steps := append(more, r.delayWatch, r.cutWatch, r.expireWatch, r.replaceNode, r.editPool, r.killController)
	if round%4 == 1 {
		steps = append(steps, r.resetConnections)
	}
	r.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	return steps
}

// run has the fencing policy in the second half of its rounds.
func (r *rig) run(steps func(round int) []func()) {
	r.t.Logf("seed %d", *seed)
	defer r.report(time.Now())
	for round := range *rounds {
		if round == (*rounds+1)/2 {
			installFencingPolicy(r.t, r.cluster)
			r.t.Log("the fencing policy is on")
		}
		r.round(steps(round))
		so := r.history.totals()
		r.t.Logf("round %d: %d binds and %d leaders so far", round+1, so.binds, so.leaders)
	}
	if r.history.totals().bindsBesideClaims == 0 {
		r.t.Error("no pod was ever bound beside a claim that its scheduler had to know")
	}
	if r.churn.refused.Load() == 0 {
		r.t.Error("no pod ever had to wait for ports: the pools are too large to prove anything")
	}
}

// newRig puts the replicas on different API servers, if there are several. For
// each unit of scale it has three nodes, and pods enough to keep them full.
func newRig(t *testing.T, c *testenv.Cluster, scale int, lease string) *rig {
	pods := c.Client.CoreV1().Pods(namespace)
	r := &rig{t: t, cluster: c, history: follow(t, c), random: rand.New(rand.NewPCG(*seed, 0)), nodes: 3 * scale}
	r.injector = &injector{ctx: t.Context(), pods: pods, random: rand.New(rand.NewPCG(*seed, 1)), counts: map[string]int{}}
	r.churn = newChurn(c, r.history, scale)
	testenv.Must(t, testenv.InstallCRD(t.Context(), c.Config))
	installClaims(r)
	for name, pool := range pools {
		r.setPool(name, pool.First, pool.Last)
	}
	for i := range r.nodes {
		r.addNode(i)
	}
	programs := []controlplane.Command{testenv.Program(t, "scheduler"), testenv.Program(t, "scheduler")}
	for i, program := range programs {
		replica := newReplica(t, c.ConfigFor(c.APIServers[i%len(c.APIServers)]), program, config("{poolSource: API}", lease))
		replica.Intercept(r.injector.interceptor(replica))
		r.replicas = append(r.replicas, replica)
	}
	return r
}

// round takes the steps under churn, and then audits the leader. Leaks live in a
// leader's memory, so the steps that change the leader must come first.
func (r *rig) round(steps []func()) {
	leave, comeBack := r.bindClaimant()
	leave, leaders := sync.OnceFunc(leave), r.history.totals().leaders
	finish, stopChurn := context.WithCancel(r.t.Context())
	defer stopChurn()
	churned, drained := context.WithCancel(r.t.Context())
	random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	go func() {
		defer drained()
		r.churn.run(r.t.Context(), finish, random)
	}()
	r.injector.active.Store(true)

	target := r.history.totals().binds + *bindsPerRound
	for _, step := range steps {
		r.awaitBinds(*bindsPerRound / (len(steps) + 2))
		if step(); r.history.totals().leaders > leaders {
			leave()
		}
	}
	leave()
	r.awaitBinds(max(target-r.history.totals().binds, slots))

	r.injector.active.Store(false)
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
}

// audit asks, on each node, for every port of every pool in every protocol.
func (r *rig) audit() {
	var requests []string
	for name, pool := range pools {
		requests = append(requests, fmt.Sprintf("%s: tcp+udp+sctp,count=%d,pool=%[1]s", name, pool.Last-pool.First+1))
	}
	want := r.history.totals().binds + r.nodes
	for i := range r.nodes {
		pod := testenv.Pod(namespace, "all-of-"+nodeName(i), requests...)
		pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: nodeName(i)}
		testenv.Eventually(r.t, func() error {
			_, err := r.cluster.Client.CoreV1().Pods(namespace).Create(r.t.Context(), pod, metav1.CreateOptions{})
			return ignore(apierrors.IsAlreadyExists, err)
		})
	}
	r.await(func() error {
		if err := r.deleteClaims(""); err != nil {
			return err
		} else if r.history.totals().binds < want {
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
		if len(r.history.totals().violations) > 0 {
			r.history.wantClean(r.t)
		}
		return check()
	})
}

func (r *rig) awaitBinds(more int) {
	r.t.Helper()
	want := r.history.totals().binds + more
	r.await(func() error {
		got := r.history.totals().binds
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
	counts, faults := r.injector.counted(), 0
	for _, fault := range slices.Sorted(maps.Keys(counts)) {
		r.t.Logf("%6d %s", counts[fault], fault)
		faults += counts[fault]
	}
	all := r.history.totals()
	r.t.Logf("%d claims were written, and %d binds were checked against one", all.claims, all.bindsBesideClaims)
	r.t.Logf("seed %d: %d binds (%d with host ports), %d pods that had to wait, %d faults, %d leader changes, %d violations in %s",
		*seed, all.binds, all.bindsWithPorts, r.churn.refused.Load(), faults, all.leaders-1, len(all.violations), time.Since(start).Round(time.Second))
}
