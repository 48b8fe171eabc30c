// Package agents finds the nodes whose agent is lost, and does what that agent
// no longer can: it removes the node's forwarding label and closes its pods' gates.
//
// There is no heartbeat, so a healthy cluster costs no writes. An agent whose pod is
// Ready is taken to be running. If there is no such pod, or the node has rebooted,
// the checker asks, through the annotation forwarding.AgentKey:
//
//	running ── the checker asks ──▶ unconfirmed ── no answer ──▶ lost
//	   ▲                                 │                         │
//	   └─────── the agent answers ───────┴─────────────────────────┘
//
// So it never acts against an agent that runs, even one without a pod. An agent that only
// reports listeners removes the annotation and the label, and the checker then closes the
// gates that its predecessor opened. It leaves alone a node whose label was set by hand.
//
// Where forwarding has been turned off, a pod of the DaemonSet forwarding.WiperName removes the rules.
// Once that pod is Ready, the checker removes what the agent wrote on the node, which also ends the pod.
package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

const (
	// askAfter is how long a node may be without a Ready agent before the checker asks.
	// Most restarts are over by then, and cause no write.
	askAfter = 15 * time.Second
	// answerWithin is the time that an agent then has. The kernel goes on forwarding
	// without it, so to give up early would take working pods out of their Services.
	answerWithin = 45 * time.Second
	// answerAfterRebootWithin is shorter, because a reboot empties the kernel's table.
	answerAfterRebootWithin = 5 * time.Second
	// askAgainAfter spaces the questions to an agent that answers but has no Ready pod.
	askAgainAfter = 5 * time.Minute
	// nodeTimeout keeps a write that hangs from holding up the other nodes.
	nodeTimeout = 10 * time.Second
)

// checker watches over the agents of all nodes. It has one worker.
type checker struct {
	loop.Env
	lostAgents prometheus.Gauge
	failures   prometheus.Counter

	// progress is lost with a change of leader, which can only delay a verdict.
	progress map[string]*progress
	lost     sets.Set[string]
}

// progress is how far the check of one node has got.
type progress struct {
	bootID string
	// rebooted is set from a change of the boot ID until the agent answers.
	rebooted bool
	// askedAt is the resourceVersion that the open question replaced, if there is one.
	askedAt string
	// due is when to take the next step. It is zero while all is well.
	due time.Time
}

// Add registers the loop agents.
func Add(env loop.Env) error {
	return loop.Add(env, loop.Loop[string]{Name: "agents", Reconcile: newChecker(env).reconcile, Sources: []source.TypedSource[string]{
		loop.Watch(env, &v1.Node{}, func(_ context.Context, before, after *v1.Node, q loop.Queue[string]) {
			q.Add(cmp.Or(after, before).Name)
		}),
		loop.Watch(env, &v1.Pod{}, podChanged),
	}})
}

func newChecker(env loop.Env) *checker {
	metrics := promauto.With(env.Metrics.Registry)
	return &checker{
		Env: env, progress: map[string]*progress{}, lost: sets.New[string](),
		lostAgents: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "hostports_lost_agents", Help: "Nodes whose agent does not answer, apart from those whose kubelet is silent too.",
		}),
		failures: metrics.NewCounter(prometheus.CounterOpts{
			Name: "hostports_agent_check_errors_total", Help: "Failed attempts to ask a node's agent whether it runs, or to close a lost agent's gates.",
		}),
	}
}

func podChanged(_ context.Context, before, after *v1.Pod, q loop.Queue[string]) {
	pod := cmp.Or(after, before)
	opened := after != nil && hasOpenGate(after) && (before == nil || !hasOpenGate(before))
	if pod.Spec.NodeName != "" && (opened || view.IsAgent(pod) || view.IsWiper(pod)) {
		q.Add(pod.Spec.NodeName)
	}
}

func (c *checker) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	wait, err := c.checkNode(ctx, name)
	c.lostAgents.Set(float64(c.lost.Len()))
	if err != nil && !loop.IsLag(err) {
		c.failures.Inc()
	}
	return reconcile.Result{RequeueAfter: wait}, err
}

// checkNode returns how soon the node must be checked again even if nothing changes, or 0.
func (c *checker) checkNode(ctx context.Context, name string) (time.Duration, error) {
	c.lost.Delete(name)
	node := &v1.Node{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		delete(c.progress, name)
		return 0, client.IgnoreNotFound(err)
	}
	pods, err := view.Pods(ctx, c.Client, view.OnNode(name))
	if err != nil {
		return 0, err
	}
	if node.Labels[forwarding.RulesLabel] != "" && slices.ContainsFunc(pods, c.hasWiped) {
		delete(c.progress, name)
		return 0, c.forgetAgent(ctx, node)
	}
	if c.progress[name] == nil {
		c.progress[name] = &progress{bootID: node.Status.NodeInfo.BootID}
	}
	switch forwarding.StateOf(node) {
	case forwarding.Running, forwarding.Unconfirmed:
		return c.checkAgent(ctx, node, pods, c.progress[name])
	case forwarding.Lost:
		delete(c.progress, name)
		if !slices.ContainsFunc(node.Status.Conditions, isSilent) {
			c.lost.Insert(name)
		}
		return 0, c.closeGates(ctx, pods, "AgentLost", "the node's "+forwarding.AgentName+" does not answer")
	}
	return c.checkWithoutAgent(ctx, node, pods, c.progress[name])
}

func (c *checker) hasWiped(pod *v1.Pod) bool {
	return view.IsWiper(pod) && pod.Namespace == c.Namespace && pod.DeletionTimestamp == nil && podports.IsReady(pod)
}

// forgetAgent leaves the gates to the check that its write to the node brings about.
func (c *checker) forgetAgent(ctx context.Context, node *v1.Node) error {
	changed := node.DeepCopy()
	forwarding.Forget(changed)
	return c.Client.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
}

func isSilent(c v1.NodeCondition) bool {
	return c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown
}

// checkAgent takes the next step for a node whose agent is not known to be lost.
func (c *checker) checkAgent(ctx context.Context, node *v1.Node, pods []*v1.Pod, p *progress) (time.Duration, error) {
	now, bootID := c.Clock.Now(), node.Status.NodeInfo.BootID
	switch {
	case bootID != p.bootID:
		*p = progress{bootID: bootID, rebooted: p.bootID != "", due: now}
	case p.askedAt != "" && p.askedAt != node.ResourceVersion && forwarding.StateOf(node) == forwarding.Running:
		*p = progress{bootID: bootID, due: now.Add(askAgainAfter)}
	}
	// After a reboot, the status of the agent's pod may date from before it.
	if ready, pullLeft := agentAmong(pods, now); !p.rebooted && (ready || pullLeft > 0) {
		*p = progress{bootID: bootID}
		return pullLeft, nil
	}
	if p.due.IsZero() {
		p.due = now.Add(askAfter)
	}
	switch {
	case now.Before(p.due):
		return p.due.Sub(now), nil
	case p.askedAt == "":
		return c.ask(ctx, node, p)
	}
	return 0, c.giveUp(ctx, node, p)
}

// checkWithoutAgent closes the gates on a node where forwarding has been turned off. It waits
// first, because a new agent may open a gate before the cache shows what it wrote on the node.
func (c *checker) checkWithoutAgent(ctx context.Context, node *v1.Node, pods []*v1.Pod, p *progress) (time.Duration, error) {
	now := c.Clock.Now()
	if node.Labels[nodeconfig.ForwardingLabel] != "" || !slices.ContainsFunc(pods, hasOpenGate) {
		delete(c.progress, node.Name)
		return 0, nil
	}
	if p.due.IsZero() {
		p.due = now.Add(askAfter)
	}
	if now.Before(p.due) {
		return p.due.Sub(now), nil
	}
	return 0, c.closeGates(ctx, pods, "NoAgent", "no agent forwards ports on the node: set the chart's agent.enabled")
}

func (c *checker) ask(ctx context.Context, node *v1.Node, p *progress) (time.Duration, error) {
	if err := c.setState(ctx, node, forwarding.Unconfirmed); err != nil {
		return 0, err
	}
	patience := answerWithin
	if p.rebooted {
		patience = answerAfterRebootWithin
	}
	p.askedAt, p.due = node.ResourceVersion, c.Clock.Now().Add(patience)
	return patience, nil
}

// giveUp leaves the gates to the check that its write to the node brings about.
func (c *checker) giveUp(ctx context.Context, node *v1.Node, p *progress) error {
	if err := c.setState(ctx, node, forwarding.Lost); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("A node's agent is lost; closing its pods' gates", "node", klog.KObj(node), "rebooted", p.rebooted)
	c.Events.Eventf(node, v1.EventTypeWarning, "HostPortAgentLost",
		"%s does not answer. Until it does, pods that need it are not Ready here, and no more are sent.", forwarding.AgentName)
	return nil
}

// setState names the node's resourceVersion, so that it never overwrites an answer
// or a cleanup that the cache has yet to show.
func (c *checker) setState(ctx context.Context, node *v1.Node, state forwarding.AgentState) error {
	changed := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, forwarding.AgentKey, string(state))
	if state == forwarding.Lost {
		delete(changed.Labels, nodeconfig.ForwardingLabel)
	}
	return c.Client.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
}

// closeGates can race with an agent that has just come back, which then opens them again.
func (c *checker) closeGates(ctx context.Context, pods []*v1.Pod, reason, message string) error {
	var errs []error
	for _, pod := range pods {
		if !hasOpenGate(pod) {
			continue
		}
		patch, err := forwarding.GatePatch(pod, v1.ConditionFalse, reason, message, c.Clock.Now())
		if err == nil {
			err = c.Client.Status().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch))
		}
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
