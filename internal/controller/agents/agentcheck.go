// Package agentcheck finds the nodes whose agent is lost, and does what that agent
// no longer can: it removes the node's forwarding label and closes its pods' gates.
// It runs in the leading scheduler, which has every node and pod in its caches.
//
// There is no heartbeat, so a healthy cluster costs no writes. An agent whose pod is
// Ready is taken to be running. If there is no such pod, or the node has rebooted,
// the checker asks, through the annotation forwarding.AgentKey:
//
//	running ── the checker asks ──▶ unconfirmed ── no answer ──▶ lost
//	   ▲                                 │                         │
//	   └─────── the agent answers ───────┴─────────────────────────┘
//
// So it never acts against an agent that runs, even one without a pod. It leaves alone
// a node without the annotation, whose agent is too old to answer or whose label was
// set by hand.
package agentcheck

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
)

const (
	period = 2 * time.Second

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

	// retryForbiddenAfter spaces the attempts of a scheduler that may not write nodes.
	retryForbiddenAfter = time.Minute
	writeTimeout        = 10 * time.Second
)

// checker watches over the agents of all nodes.
type checker struct {
	client   typedv1.CoreV1Interface
	recorder events.EventRecorder
	clock    clock.PassiveClock
	nodes    listers.NodeLister
	pods     podIndex
	synced   []cache.InformerSynced

	// progress is lost with a change of leader, which can only delay a verdict.
	progress map[types.UID]*progress
}

// progress is how far the check of one node has got.
type progress struct {
	bootID string
	// rebooted is set from a change of the boot ID until the agent answers.
	rebooted bool
	// askedAt is the resourceVersion that the open question replaced, if there is one.
	askedAt string
	// due is when to ask, or to give up on the open question.
	due time.Time
}

// Start checks the agents in the background until ctx ends. It begins once the factory
// has listed the pods, which it does only in the leader.
func Start(ctx context.Context, client typedv1.CoreV1Interface, factory informers.SharedInformerFactory, recorder events.EventRecorder) error {
	c, err := newChecker(client, factory, recorder, clock.RealClock{})
	if err != nil {
		return err
	}
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), c.synced...) {
			wait.UntilWithContext(ctx, c.checkAll, period)
		}
	}()
	return nil
}

func newChecker(client typedv1.CoreV1Interface, factory informers.SharedInformerFactory, recorder events.EventRecorder, clock clock.PassiveClock) (*checker, error) {
	registerMetrics()
	pods, nodes := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes()
	return &checker{
		client: client, recorder: recorder, clock: clock, nodes: nodes.Lister(), pods: podIndex{pods.GetIndexer()},
		synced: []cache.InformerSynced{pods.HasSynced, nodes.Informer().HasSynced},
	}, pods.AddIndexers(indexers)
}

func (c *checker) checkAll(ctx context.Context) {
	nodes, _ := c.nodes.List(labels.Everything()) // a cache cannot fail
	before := c.progress
	c.progress = make(map[types.UID]*progress, len(before))
	lost := 0
	for _, node := range nodes {
		var err error
		switch forwarding.StateOf(node) {
		case forwarding.Running, forwarding.Unconfirmed:
			p := before[node.UID]
			if p == nil {
				p = &progress{bootID: node.Status.NodeInfo.BootID, due: c.clock.Now().Add(askAfter)}
			}
			c.progress[node.UID] = p
			if err = c.check(ctx, node, p); apierrors.IsForbidden(err) {
				p.due = c.clock.Now().Add(retryForbiddenAfter)
			}
		case forwarding.Lost:
			// An agent that is too old to answer shows that it is back by setting the label.
			if node.Labels[nodeconfig.ForwardingLabel] == "" {
				err = c.closeGates(ctx, node)
				if _, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady); ready == nil || ready.Status != v1.ConditionUnknown {
					lost++
				}
			}
		}
		// After a conflict, the next round sees the newer node.
		if err = utilerrors.FilterOut(err, apierrors.IsConflict, apierrors.IsNotFound); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not check on a node's agent; retrying", "node", klog.KObj(node))
			writeErrors.Inc()
		}
	}
	lostAgents.Set(float64(lost))
}

// check takes the next step for a node whose agent is not known to be lost.
func (c *checker) check(ctx context.Context, node *v1.Node, p *progress) error {
	now, bootID := c.clock.Now(), node.Status.NodeInfo.BootID
	switch {
	case bootID != p.bootID:
		// The status of the agent's pod may date from before the reboot.
		*p = progress{bootID: bootID, rebooted: p.bootID != "", due: now}
	case !p.rebooted && c.pods.agentIsReadyOrStarting(node.Name, now):
		*p = progress{bootID: bootID, due: now.Add(askAfter)}
	case p.askedAt != "" && p.askedAt != node.ResourceVersion && forwarding.StateOf(node) == forwarding.Running:
		*p = progress{bootID: bootID, due: now.Add(askAgainAfter)}
	}
	switch {
	case now.Before(p.due):
		return nil
	case p.askedAt == "":
		return c.ask(ctx, node, p)
	}
	return c.giveUp(ctx, node, p)
}

func (c *checker) ask(ctx context.Context, node *v1.Node, p *progress) error {
	if err := c.setState(ctx, node, forwarding.Unconfirmed, nil); err != nil {
		return err
	}
	patience := answerWithin
	if p.rebooted {
		patience = answerAfterRebootWithin
	}
	p.askedAt, p.due = node.ResourceVersion, c.clock.Now().Add(patience)
	return nil
}

func (c *checker) giveUp(ctx context.Context, node *v1.Node, p *progress) error {
	if err := c.setState(ctx, node, forwarding.Lost, map[string]string{nodeconfig.ForwardingLabel: ""}); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("A node's agent is lost; closing its pods' gates", "node", klog.KObj(node), "rebooted", p.rebooted)
	c.recorder.Eventf(node, nil, v1.EventTypeWarning, "HostPortAgentLost", "CheckAgent",
		"%s does not answer. Until it does, pods that need it are not Ready here, and no more are sent.", forwarding.AgentName)
	return c.closeGates(ctx, node)
}

// setState names the node's resourceVersion, so that it never overwrites an answer
// or a cleanup that the cache has yet to show.
func (c *checker) setState(ctx context.Context, node *v1.Node, state forwarding.AgentState, labels map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	patch := forwarding.NodePatch{Labels: labels, Annotations: map[string]string{forwarding.AgentKey: string(state)}, ResourceVersion: node.ResourceVersion}
	return patch.Send(ctx, c.client, node.Name)
}

// closeGates can race with an agent that has just come back, which then opens them again.
func (c *checker) closeGates(ctx context.Context, node *v1.Node) error {
	var errs []error
	for _, pod := range c.pods.withOpenGates(node.Name) {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err := forwarding.SetGate(attempt, c.client, pod, v1.ConditionFalse, "AgentLost", "the node's "+forwarding.AgentName+" does not answer", c.clock.Now())
		cancel()
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
