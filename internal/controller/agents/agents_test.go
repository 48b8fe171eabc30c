package agents

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// What rig.expect finds: the agent's state, the node's label, and the game's gate.
const (
	forwards = "running true Forwarded"
	asked    = "unconfirmed true Forwarded"
	lost     = "lost - AgentLost"
)

// rig is a checker and one node, where an agent has opened the gate of a game.
// As in the real loop, the node is checked only after a change, or when the checker has asked for that.
type rig struct {
	*looptest.Rig
	checker *checker
	game    *v1.Pod
	next    time.Time
}

func newRig(t *testing.T) *rig {
	node := looptest.Node("n1")
	node.Status.NodeInfo.BootID = "first"
	r := &rig{Rig: looptest.New(t, node)}
	r.checker = newChecker(r.Env)
	r.answer()
	r.game = r.runGame("a/game", false)
	return r
}

func (r *rig) check() {
	r.Helper()
	for writes := -1; writes != r.Writes; {
		writes = r.Writes
		result, err := r.checker.reconcile(r.Context(), "n1")
		r.Must(err)
		r.next = time.Time{}
		if result.RequeueAfter > 0 {
			r.next = r.Clock.Now().Add(result.RequeueAfter)
		}
	}
}

func (r *rig) podChanged(before, after *v1.Pod) {
	q := looptest.NewQueue[string]()
	podChanged(r.Context(), before, after, q)
	if _, queued := q.Delays["n1"]; queued {
		r.check()
	}
}

func (r *rig) add(pod *v1.Pod) *v1.Pod {
	pod.CreationTimestamp = metav1.NewTime(r.Clock.Now())
	r.Must(r.Client.Create(r.Context(), pod))
	r.podChanged(nil, pod)
	return pod
}

func (r *rig) remove(pod *v1.Pod) {
	r.Must(r.Client.Delete(r.Context(), pod))
	r.podChanged(pod, nil)
}

func (r *rig) setStatus(pod *v1.Pod, status v1.PodStatus) {
	r.Read(pod)
	before := pod.DeepCopy()
	pod.Status = status
	r.Must(r.Client.Status().Update(r.Context(), pod))
	r.podChanged(before, pod)
}

var (
	open     = v1.PodStatus{Conditions: []v1.PodCondition{{Type: podports.ForwardedGate, Status: v1.ConditionTrue, Reason: "Forwarded"}}}
	ready    = v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
	notReady = v1.PodStatus{Phase: v1.PodRunning}
)

func waiting(reason string) v1.PodStatus {
	return v1.PodStatus{Phase: v1.PodPending, ContainerStatuses: []v1.ContainerStatus{{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason}}}}}
}

func (r *rig) runGame(name string, hostNetwork bool) *v1.Pod {
	pod := looptest.Bound(looptest.Pod(name, "udp"), "n1", 20000)
	pod.Spec.HostNetwork, pod.Status = hostNetwork, *open.DeepCopy()
	return r.add(pod)
}

func (r *rig) runAgent(status v1.PodStatus) *v1.Pod {
	pod := looptest.Pod("kube-system/agent", "")
	pod.Spec.NodeName, pod.Spec.ServiceAccountName, pod.Status = "n1", forwarding.AgentName, *status.DeepCopy()
	return r.add(pod)
}

const answer = `{"metadata": {"labels": {"hostports.dev/forwarding": "true"}, "annotations": {"hostports.dev/agent": "running"}}}`

func (r *rig) answer() { r.patchNode(answer) }

func (r *rig) reboot() { r.patchNode(`{"status": {"nodeInfo": {"bootID": "second"}}}`) }

func (r *rig) patchNode(text string) {
	r.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(text))
	if strings.HasPrefix(text, `{"status"`) {
		r.Must(r.Client.Status().Patch(r.Context(), looptest.Node("n1"), patch))
	} else {
		r.Must(r.Client.Patch(r.Context(), looptest.Node("n1"), patch))
	}
	r.check()
}

func (r *rig) node() *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}
	r.Read(node)
	return node
}

// after lets time pass, and checks the outcome.
func (r *rig) after(d time.Duration, want string) {
	r.Helper()
	end := r.Clock.Now().Add(d)
	for !r.next.IsZero() && !r.next.After(end) {
		r.Clock.SetTime(r.next)
		r.check()
	}
	r.Clock.SetTime(end)
	node := r.node()
	r.Read(r.game)
	if got := fmt.Sprint(forwarding.StateOf(node), " ", cmp.Or(node.Labels[nodeconfig.ForwardingLabel], "-"), " ", forwarding.Gate(r.game).Reason); got != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func (r *rig) lostAgentsAre(want float64) {
	r.Helper()
	if got := r.Metric("hostports_lost_agents"); got != want {
		r.Errorf("hostports_lost_agents is %v, want %v", got, want)
	}
}

func TestAgentIsLostAfterAMinute(t *testing.T) {
	for name, lose := range map[string]func(*rig, *v1.Pod){
		"deleted":  (*rig).remove,
		"crashing": func(r *rig, agent *v1.Pod) { r.setStatus(agent, notReady) },
		"no image": func(r *rig, agent *v1.Pod) {
			r.remove(agent)
			r.runAgent(waiting("ImagePullBackOff"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, onHost := r.runAgent(ready), r.runGame("a/on-host", true)
			r.after(time.Hour, forwards)
			lose(r, agent)
			r.after(15*time.Second, asked)
			r.after(44*time.Second, asked)
			r.after(time.Second, lost)
			if r.Read(onHost); forwarding.Gate(onHost).Status != v1.ConditionTrue {
				t.Errorf("a pod that needs no agent has the gate %v", forwarding.Gate(onHost))
			}
			r.lostAgentsAre(1)
			if events := r.Events(); len(events) != 1 || !strings.HasPrefix(events[0], "Warning HostPortAgentLost") {
				t.Errorf("got the events %q, want one warning", events)
			}

			r.answer()
			r.setStatus(r.game, open)
			r.after(time.Second, forwards)
			r.lostAgentsAre(0)
		})
	}
}

func TestRestartAndUpgradeCauseNoWrite(t *testing.T) {
	r := newRig(t)
	r.remove(r.runAgent(ready))
	r.after(14*time.Second, forwards)
	agent := r.runAgent(waiting("ContainerCreating"))
	r.after(4*time.Minute, forwards)
	r.setStatus(agent, notReady)
	r.after(14*time.Second, forwards)
	r.setStatus(agent, ready)
	r.after(time.Hour, forwards)
	if r.Writes != 0 || !r.next.IsZero() {
		t.Errorf("there were %d writes, and the next check is at %v", r.Writes, r.next)
	}
}

func TestPullThatNeverEnds(t *testing.T) {
	r := newRig(t)
	r.runAgent(waiting("ContainerCreating"))
	r.after(pullWithin+askAfter, asked)
	r.after(answerWithin, lost)
}

func TestReboot(t *testing.T) {
	for want, then := range map[string]func(*rig){lost: func(*rig) {}, forwards: (*rig).answer} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.runAgent(ready) // the kubelet has yet to correct this
			r.reboot()
			r.after(0, asked)
			then(r)
			r.after(5*time.Second, want)
			r.after(time.Hour, want)
		})
	}
}

func TestAgentThatIsLostSoonAfterItAnswered(t *testing.T) {
	r := newRig(t)
	agent := r.runAgent(ready)
	r.reboot()
	r.answer()
	r.remove(agent)
	r.after(time.Minute, lost)
}

func TestAgentWithoutAPod(t *testing.T) {
	r := newRig(t)
	r.after(askAfter, asked)
	r.answer()
	r.after(askAgainAfter-time.Second, forwards)
	r.after(time.Second, asked)
	r.after(answerWithin, lost)
}

func TestAnswerThatTheCacheLacksStillCounts(t *testing.T) {
	r := newRig(t)
	r.after(askAfter, asked)
	stale := r.node()
	r.Must(r.Client.Patch(t.Context(), r.node(), client.RawPatch(types.MergePatchType, []byte(answer))))
	r.Clock.Step(answerWithin)
	if _, err := r.checker.checkAgent(t.Context(), stale, nil, r.checker.progress["n1"]); !apierrors.IsConflict(err) {
		t.Errorf("a verdict on an old version of the node gave %v", err)
	}
}

func TestLabelThatWasSetByHand(t *testing.T) {
	r := newRig(t)
	r.patchNode(`{"metadata": {"annotations": null}}`)
	r.reboot()
	r.after(time.Hour, " true Forwarded")
}

func TestAgentThatOnlyReportsListeners(t *testing.T) {
	r := newRig(t)
	r.runAgent(ready)
	r.patchNode(`{"metadata": {"labels": null, "annotations": null}}`)
	r.after(askAfter-time.Second, " - Forwarded")
	r.after(time.Second, " - NoAgent")
	r.lostAgentsAre(0)
}

func TestNewLeaderFinishesClosingGates(t *testing.T) {
	r := newRig(t)
	r.patchNode(`{"metadata": {"labels": null, "annotations": {"hostports.dev/agent": "lost"}}}`)
	r.after(0, lost)
	r.setStatus(r.game, open) // a late write of the lost agent
	r.after(0, lost)
	r.lostAgentsAre(1)
	r.patchNode(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	r.lostAgentsAre(0) // the whole node is down, which is not our alert
}

func TestDeletedNodeIsForgotten(t *testing.T) {
	r := newRig(t)
	r.after(time.Minute, lost)
	r.Must(r.Client.Delete(t.Context(), r.node()))
	r.check()
	r.lostAgentsAre(0)
}

func TestFailedWriteIsCountedAndRetried(t *testing.T) {
	r := newRig(t)
	r.Refusal = errors.New("forbidden")
	r.Clock.Step(askAfter)
	if _, err := r.checker.reconcile(t.Context(), "n1"); err == nil || r.Metric("hostports_agent_check_errors_total") != 1 {
		t.Errorf("got %v, and %v failures", err, r.Metric("hostports_agent_check_errors_total"))
	}
	r.Refusal = nil
	r.after(0, asked)
}
