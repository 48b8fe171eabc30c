package agentcheck

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/component-base/metrics/testutil"
	clocktesting "k8s.io/utils/clock/testing"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// cluster has the chart's rights and policy for a scheduler that replaces the default one.
var cluster *testenv.Cluster

const schedulerUser = "system:kube-scheduler"

func TestMain(m *testing.M) {
	objects, err := testenv.RenderChart("--set=agent.enabled=true,scheduler.enabled=false", "--show-only=templates/agent-check.yaml", "--show-only=templates/agent-rbac.yaml")
	if err != nil {
		log.Fatal(err)
	}
	if cluster, err = testenv.Start(controlplane.Options{}); err != nil {
		log.Fatal(err)
	}
	if err = testenv.Apply(context.Background(), cluster.Config, objects...); err == nil {
		m.Run()
	}
	if err := errors.Join(err, cluster.Stop()); err != nil {
		log.Fatal(err)
	}
}

func clientOf(user string, groups ...string) typedv1.CoreV1Interface {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return typedv1.NewForConfigOrDie(config)
}

// What rig.after finds: the agent's state, the node's label, and the game's gate.
const (
	forwards = "running true Forwarded"
	asked    = "unconfirmed true Forwarded"
	lost     = "lost - AgentLost"
)

// rig is a checker and one node, where an agent has opened the gate of a game.
type rig struct {
	*testing.T
	checker         *checker
	clock           *clocktesting.FakeClock
	recorder        *events.FakeRecorder
	node, namespace string
	game            *v1.Pod
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, clock: clocktesting.NewFakeClock(time.Now()), recorder: events.NewFakeRecorder(10), namespace: cluster.Namespace(t, nil)}
	node := testenv.Node("node-" + r.namespace)
	node.Status.NodeInfo.BootID = "first"
	r.node = cluster.AddNode(t, node).Name
	r.game = r.runGame("game", false)
	r.answer()

	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	var err error
	r.checker, err = newChecker(clientOf(schedulerUser), factory, r.recorder, r.clock)
	testenv.Must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	cache.WaitForCacheSync(t.Context().Done(), r.checker.synced...)
	return r
}

func (r *rig) runGame(name string, hostNetwork bool) *v1.Pod {
	pod := testenv.Pod(r.namespace, name, "game: udp")
	pod.Spec.HostNetwork = hostNetwork
	pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: podports.ForwardedGate}}
	pod = cluster.BindWithPorts(r, cluster.Create(r, pod), r.node, 20000)
	r.open(pod)
	return pod
}

func (r *rig) open(pod *v1.Pod) {
	testenv.Must(r, forwarding.SetGate(r.Context(), cluster.Client.CoreV1(), pod, v1.ConditionTrue, "Forwarded", "", r.clock.Now()))
}

// answer writes what a running agent would.
func (r *rig) answer() {
	r.patchNode(`{"metadata": {"labels": {"hostports.dev/forwarding": "true"}, "annotations": {"hostports.dev/agent": "running"}}}`)
}

func (r *rig) patchNode(patch string, subresources ...string) {
	_, err := cluster.Client.CoreV1().Nodes().Patch(r.Context(), r.node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	testenv.Must(r, err)
}

func (r *rig) reboot() { r.patchNode(`{"status": {"nodeInfo": {"bootID": "second"}}}`, "status") }

const (
	ready    = `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`
	notReady = `{"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}`
)

func waiting(reason string) string {
	return fmt.Sprintf(`{"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": %q}}}]}`, reason)
}

// runAgent adds a pod such as the DaemonSet's.
func (r *rig) runAgent(status string) *v1.Pod {
	pod := testenv.Pod(testenv.ChartNamespace, "")
	pod.GenerateName, pod.Spec.NodeName, pod.Spec.ServiceAccountName = "agent-", r.node, forwarding.AgentName
	pod = cluster.Create(r, pod)
	r.setStatus(pod, status)
	return pod
}

func (r *rig) setStatus(pod *v1.Pod, status string) {
	_, err := cluster.Client.CoreV1().Pods(pod.Namespace).Patch(r.Context(), pod.Name, types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
	testenv.Must(r, err)
}

func (r *rig) liveNode() *v1.Node {
	node, err := cluster.Client.CoreV1().Nodes().Get(r.Context(), r.node, metav1.GetOptions{})
	testenv.Must(r, err)
	return node
}

func (r *rig) awaitCaches() {
	testenv.Eventually(r, func() error {
		if cached, err := r.checker.nodes.Get(r.node); err != nil || cached.ResourceVersion != r.liveNode().ResourceVersion {
			return errors.New("the cached node is old")
		}
		pods, err := cluster.Client.CoreV1().Pods("").List(r.Context(), metav1.ListOptions{})
		if err != nil || len(pods.Items) != len(r.checker.pods.List()) {
			return errors.Join(err, errors.New("the cache has other pods"))
		}
		for _, pod := range pods.Items {
			if cached, _, _ := r.checker.pods.Get(&pod); cached == nil || cached.(*v1.Pod).ResourceVersion != pod.ResourceVersion {
				return errors.New("a cached pod is old")
			}
		}
		return nil
	})
}

// after lets time pass, makes one round with current caches, and checks the outcome.
func (r *rig) after(d time.Duration, want string) {
	r.Helper()
	r.awaitCaches()
	r.clock.Step(d)
	r.checker.checkAll(r.Context())
	r.expect(want)
}

func (r *rig) expect(want string) {
	r.Helper()
	node := r.liveNode()
	label, labelled := node.Labels[nodeconfig.ForwardingLabel]
	if !labelled {
		label = "-"
	}
	if got := fmt.Sprint(forwarding.StateOf(node), " ", label, " ", forwarding.Gate(cluster.Bound(r, r.game)).Reason); got != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func (r *rig) lostAgentsAre(want float64) {
	r.Helper()
	if got, err := testutil.GetGaugeMetricValue(lostAgents); got != want || err != nil {
		r.Errorf("hostports_lost_agents is %v, %v; want %v", got, err, want)
	}
}

func TestAgentIsLostAfterAMinute(t *testing.T) {
	for name, lose := range map[string]func(*rig, *v1.Pod){
		"deleted":  func(r *rig, agent *v1.Pod) { cluster.Delete(r, agent) },
		"crashing": func(r *rig, agent *v1.Pod) { r.setStatus(agent, notReady) },
		"no image": func(r *rig, agent *v1.Pod) {
			cluster.Delete(r, agent)
			r.runAgent(waiting("ImagePullBackOff"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, onHost := r.runAgent(ready), r.runGame("on-host", true)
			r.after(0, forwards)
			lose(r, agent)
			r.after(15*time.Second, asked)
			r.after(44*time.Second, asked)
			r.after(time.Second, lost)
			if gate := forwarding.Gate(cluster.Bound(t, onHost)); gate.Status != v1.ConditionTrue {
				t.Errorf("a pod that needs no agent has the gate %v", gate)
			}
			r.after(period, lost)
			r.lostAgentsAre(1)
			if len(r.recorder.Events) != 1 || !strings.HasPrefix(<-r.recorder.Events, "Warning HostPortAgentLost") {
				t.Error("want one warning on the node")
			}

			r.answer()
			r.open(r.game)
			r.after(period, forwards)
			r.lostAgentsAre(0)
		})
	}
}

func TestRestartAndUpgradeCauseNoWrite(t *testing.T) {
	r := newRig(t)
	agent, before := r.runAgent(ready), r.liveNode().ResourceVersion
	r.after(0, forwards)
	cluster.Delete(t, agent)
	r.after(14*time.Second, forwards)
	agent = r.runAgent(waiting("ContainerCreating"))
	r.after(4*time.Minute, forwards)
	r.setStatus(agent, notReady)
	r.after(14*time.Second, forwards)
	r.setStatus(agent, ready)
	r.after(time.Hour, forwards)
	if r.liveNode().ResourceVersion != before {
		t.Error("the node was written")
	}
}

func TestPullThatNeverEnds(t *testing.T) {
	r := newRig(t)
	r.runAgent(waiting("ContainerCreating"))
	r.after(0, forwards)
	r.after(pullWithin+time.Minute, asked)
	r.after(answerWithin, lost)
}

func TestReboot(t *testing.T) {
	for want, then := range map[string]func(*rig){lost: func(*rig) {}, forwards: (*rig).answer} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.runAgent(ready) // the kubelet has yet to correct this
			r.after(0, forwards)
			r.reboot()
			r.after(0, asked)
			then(r)
			r.after(5*time.Second, want)
			r.after(time.Hour, want)
		})
	}
}

func TestAgentWithoutAPod(t *testing.T) {
	r := newRig(t)
	r.after(0, forwards)
	r.after(askAfter, asked)
	r.answer()
	r.after(answerWithin, forwards)
	r.after(5*time.Minute-time.Second, forwards)
	r.after(time.Second, asked)
	r.after(answerWithin, lost)
}

func TestAnswerThatTheCacheLacksStillCounts(t *testing.T) {
	r := newRig(t)
	r.after(0, forwards)
	r.after(askAfter, asked)
	stale := r.liveNode()
	r.answer()
	r.clock.Step(answerWithin)
	if err := r.checker.check(t.Context(), stale, r.checker.progress[stale.UID]); err == nil {
		t.Error("a verdict on an old version of the node was accepted")
	}
	r.expect(forwards)
}

func TestAgentThatCannotAnswer(t *testing.T) {
	t.Run("from the start", func(t *testing.T) {
		r := newRig(t)
		r.patchNode(`{"metadata": {"annotations": null}}`)
		r.after(0, " true Forwarded")
		r.reboot()
		r.after(time.Hour, " true Forwarded")
		r.after(time.Hour, " true Forwarded")
	})
	t.Run("after a rollback", func(t *testing.T) {
		r := newRig(t)
		r.runAgent(ready)
		r.after(0, forwards)
		r.after(time.Hour, forwards)
		r.reboot()
		r.after(0, asked)
		r.after(answerAfterRebootWithin, lost)
		r.patchNode(`{"metadata": {"labels": {"hostports.dev/forwarding": "true"}}}`)
		r.open(r.game)
		r.after(time.Hour, "lost true Forwarded")
		r.lostAgentsAre(0)
	})
}

func TestNewLeaderFinishesClosingGates(t *testing.T) {
	r := newRig(t)
	r.patchNode(`{"metadata": {"labels": null, "annotations": {"hostports.dev/agent": "lost"}}}`)
	r.patchNode(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`, "status")
	r.after(0, lost)
	r.lostAgentsAre(0) // the whole node is down, which is not our alert
}

func TestWithoutTheRightToWriteNodes(t *testing.T) {
	r := newRig(t)
	r.checker.client = clientOf("nobody")
	before, err := testutil.GetCounterMetricValue(writeErrors)
	testenv.Must(t, err)
	for _, d := range []time.Duration{0, askAfter, period, period, retryForbiddenAfter} {
		r.after(d, forwards)
	}
	if after, err := testutil.GetCounterMetricValue(writeErrors); after-before != 2 || err != nil {
		t.Errorf("%v attempts failed, %v; want 2", after-before, err)
	}
}

func TestPolicyConfinesTheScheduler(t *testing.T) {
	node := testenv.Node("confined")
	node.Labels[nodeconfig.ForwardingLabel] = "false"
	cluster.AddNode(t, node)
	try := func(client typedv1.CoreV1Interface, patch string) error {
		_, err := client.Nodes().Patch(t.Context(), node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	const cordon = `{"spec": {"unschedulable": true}}`
	for _, patch := range []string{
		cordon,
		`{"metadata": {"labels": {"hostports.dev/forwarding": "true"}}}`,
		`{"metadata": {"labels": {"role": "sfu"}}}`,
		`{"metadata": {"labels": null}}`,
		`{"metadata": {"annotations": {"hostports.dev/address": "192.0.2.9"}}}`,
		`{"metadata": {"finalizers": ["example.com/hold"]}}`,
	} {
		testenv.Eventually(t, func() error {
			if err := try(clientOf(schedulerUser), patch); !strings.Contains(fmt.Sprint(err), "may only remove the label") {
				return fmt.Errorf("%s: got %w, want a refusal", patch, err)
			}
			return nil
		})
	}
	testenv.Must(t, try(clientOf(schedulerUser), `{"metadata": {"annotations": {"hostports.dev/agent": "unconfirmed"}}}`))
	testenv.Must(t, try(clientOf(schedulerUser), `{"metadata": {"labels": {"hostports.dev/forwarding": null}}}`))
	// A scheduler that had wider rights before the chart was installed keeps them.
	testenv.Must(t, try(clientOf(schedulerUser, "system:masters"), cordon))
}

// BenchmarkRound is the cost of one round on 5,000 nodes whose agents are Ready.
func BenchmarkRound(b *testing.B) {
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	c, err := newChecker(nil, factory, nil, clocktesting.NewFakeClock(time.Now()))
	testenv.Must(b, err)
	for i := range 5000 {
		node, agent := testenv.Node(fmt.Sprint("node-", i)), testenv.Pod(testenv.ChartNamespace, fmt.Sprint("agent-", i))
		node.UID, node.Annotations[forwarding.AgentKey] = types.UID(node.Name), string(forwarding.Running)
		agent.Spec.NodeName, agent.Spec.ServiceAccountName = node.Name, forwarding.AgentName
		agent.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		testenv.Must(b, errors.Join(factory.Core().V1().Nodes().Informer().GetStore().Add(node), c.pods.Add(agent)))
	}
	for b.Loop() {
		c.checkAll(b.Context())
	}
}
