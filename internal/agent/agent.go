// Package agent is the node agent: it keeps the kernel's forwards in step with
// the node's pods, and tells the cluster what it has done.
//
// One loop makes a whole plan and applies it, after any change and on a timer.
// Writes to the API server have queues of their own, so they delay no packet.
//
// On a node that does not forward, a Reporter runs in the Agent's place.
package agent

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/agent/survey"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/portset"
)

const (
	// AuditInterval is how often the agent looks for what it cannot watch:
	// changes to its table, and sockets.
	AuditInterval = 5 * time.Second
	// failureLimit is how long passes may fail before the agent withdraws the node's
	// label, and closes the gates of pods whose forwards it cannot find in the kernel.
	failureLimit = 30 * time.Second

	component = forwarding.AgentName
)

// Kernel is what the agent needs of the node. Package kernel documents the methods.
type Kernel interface {
	Sockets
	Forward(forwards plan.Forwards, except ...plan.ServicePort) error
	Guard(plan.Sandboxes) (unguarded int, err error)
	DeleteStaleFlows() (int, error)
	Audit() (changed bool, err error)
	InEffect() plan.Forwards
	Remove() error
}

// Sources makes symmetric ports leave the node from their assigned numbers. Package kernel documents the method.
type Sources interface {
	Translate(want plan.Translation, audit bool) (repaired bool, deletedFlows int, err error)
}

// Options are an agent's settings and dependencies.
type Options struct {
	NodeName  string
	NodePorts portset.Set
	Client    typedv1.CoreV1Interface
	Kernel    Kernel
	// Sources may be nil, for an agent that only forwards.
	Sources Sources
	// Replies may be nil, for an agent that neither probes nor masquerades.
	Replies Replies
	Mode    forwarding.Mode
	// PodNetworks are the addresses of the cluster's pods. The default is the nodes' podCIDRs.
	PodNetworks []netip.Prefix
	Clock       clock.WithTicker
}

// Agent forwards the ports of one node's pods.
type Agent struct {
	Options
	caches  *caches
	metrics *metrics
	events  record.EventRecorder

	wake                   chan struct{}
	changedServices        changedServices
	gateWriter, nodeWriter *writer

	// The loop publishes these for the writers and the health checks.
	verdicts atomic.Pointer[map[types.UID]plan.Verdict]
	status   atomic.Pointer[nodeStatus]
	health   health

	// The loop alone uses these.
	lastSuccess time.Time
	listeners   plan.Listeners
	listening   listening
	lost        plan.LostSandboxes
	survey      *survey.Survey
	// told is the node's status after the last pass that succeeded.
	told         nodeStatus
	networks     *podNetworks
	sourcesState plan.SourcesState
	// serviceMatters is nil until there is a plan.
	serviceMatters  func(*v1.Service) bool
	nextServicePass time.Time
}

// New returns an agent that has not started.
func New(options Options) *Agent {
	a := &Agent{Options: options, caches: newCaches(options.Client, options.NodeName), wake: make(chan struct{}, 1), health: health{clock: options.Clock}}
	a.metrics = newMetrics(func() bool { status := a.status.Load(); return status == nil || !status.failing })
	a.survey = survey.New(options.Replies, options.Clock, a.metrics.observeProbe)
	a.changedServices.wake = make(chan struct{}, 1)
	a.gateWriter, a.nodeWriter = newWriter(a.writeGate), newWriter(a.writeNode)
	a.verdicts.Store(&map[types.UID]plan.Verdict{})
	return a
}

// Run works until ctx ends. It leaves the forwards and the node's label in place,
// so that neither traffic nor the scheduler notices a restart.
func (a *Agent) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: a.Client.Events("")})
	a.events = broadcaster.NewRecorder(scheme, v1.EventSource{Component: component, Host: a.NodeName})

	if err := a.watch(); err != nil {
		return err
	}
	a.networks = newPodNetworks(ctx, a.Client, &workers, a.requestPass)
	for _, w := range []*writer{a.gateWriter, a.nodeWriter} {
		workers.Go(func() { w.run(ctx) })
	}
	// A plan made from half-filled caches would remove forwards that are in use.
	c := a.caches
	if err := c.fill(ctx, &workers, c.nodeInformer, c.podInformer, c.namespaceInformer, c.serviceInformer); err != nil || ctx.Err() != nil {
		return err
	}

	ticker := a.Clock.NewTicker(AuditInterval)
	defer ticker.Stop()
	a.lastSuccess = a.Clock.Now()
	for audit := true; ctx.Err() == nil; audit = a.wait(ctx, ticker) {
		a.runPass(klog.FromContext(ctx), audit)
	}
	return nil
}

// wait returns when the next pass is due, and says whether that is an audit.
func (a *Agent) wait(ctx context.Context, audits clock.Ticker) (audit bool) {
	services := a.changedServices.wake
	var rested <-chan time.Time
	if rest := a.nextServicePass.Sub(a.Clock.Now()); rest > 0 {
		timer := a.Clock.NewTimer(rest)
		defer timer.Stop()
		services, rested = nil, timer.C()
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-audits.C():
			return true
		case <-a.wake:
			return false
		case <-rested:
			services = a.changedServices.wake
		case <-services:
			if changed := a.changedServices.take(); a.serviceMatters != nil && slices.ContainsFunc(changed, a.serviceMatters) {
				a.nextServicePass = a.Clock.Now().Add(ServicePeriod)
				return false
			}
		}
	}
}

func (a *Agent) requestPass() { signal(a.wake) }

func (a *Agent) runPass(logger klog.Logger, audit bool) {
	start, previous := a.Clock.Now(), a.health.lastPass.Load()
	wasFailing := previous != nil && previous.err != nil
	// Only an audit can show that a failure is over.
	err := a.sync(logger, audit || wasFailing)
	now := a.Clock.Now()
	a.metrics.observePass(start, pass{now, err})
	a.health.lastPass.Store(&pass{now, err})
	if err == nil {
		a.lastSuccess = now
		return
	}
	logger.Error(err, "Could not update the forwards")
	if !wasFailing {
		// If the table was deleted since the last audit, a second attempt succeeds.
		a.requestPass()
	}
	if now.Sub(a.lastSuccess) >= failureLimit {
		a.admitFailure(logger)
	}
}

func (a *Agent) sync(logger klog.Logger, audit bool) error {
	if audit {
		changed, err := a.Kernel.Audit()
		if err != nil {
			return err
		}
		if changed {
			logger.Info("Something else changed the nftables table; repairing it")
			a.metrics.repairs.Inc()
		}
	}
	listeners, err := a.Kernel.Listeners()
	if err != nil {
		return err
	}
	a.listeners = listeners
	node := a.snapshot()
	decided := plan.Decide(node)
	a.serviceMatters = node.ServicesThatMatter(decided)
	if err := a.Kernel.Forward(decided.Forwards, decided.Exceptions...); err != nil {
		return err
	}
	unguarded, guardErr := a.Kernel.Guard(decided.Sandboxes)
	a.metrics.unguarded.Set(float64(unguarded))
	decided, repliesErr := a.followReplies(logger, &node, decided, audit)
	// While a symmetric port's rule stands, its pod's next packet would bring a deleted flow back.
	sourcesErr := a.translateSources(logger, decided.Symmetric, audit)
	deleted, err := a.Kernel.DeleteStaleFlows()
	a.metrics.deletedFlows.Add(float64(deleted))
	if err := errors.Join(guardErr, repliesErr, sourcesErr, err); err != nil {
		return err
	}
	if a.sourcesState != plan.SourcesWorking {
		node.Sources = a.sourcesState
		decided = plan.Decide(node)
	}
	a.metrics.observe(decided)
	a.announce(logger, node.Pods, decided.Verdicts)
	if audit {
		if a.told.listening, err = a.listening.next(node, a.Kernel); err != nil {
			return err
		}
	}
	if mode := decided.ModeInEffect; mode != "" && mode != a.told.mode {
		logger.Info("Settled how to forward", "mode", mode, "setting", a.Mode)
		a.told.mode = mode
	}
	a.setStatus(a.told)
	return nil
}

// snapshot gathers what a plan is made from.
func (a *Agent) snapshot() plan.Node {
	node := a.caches.snapshot()
	a.lost = a.lost.Next(node.Pods, a.Clock.Now())
	node.Lost = a.lost
	node.Listeners, node.NodePorts, node.Mode, node.Paths = a.listeners, a.NodePorts, a.Mode, a.survey.Paths()
	return node
}

// admitFailure withdraws the node's label, and closes the gates that are no longer true.
// A pod whose forwards are still in the kernel stays Ready.
func (a *Agent) admitFailure(logger klog.Logger) {
	node, inEffect := a.snapshot(), a.Kernel.InEffect()
	a.setStatus(nodeStatus{failing: true, listening: a.listeningDespiteFailure(node)})
	node.InEffect, node.Sources = inEffect.Covers, a.sourcesState
	verdicts := plan.Decide(node).Verdicts
	a.metrics.observe(plan.Plan{Forwards: inEffect, Verdicts: verdicts})
	a.announce(logger, node.Pods, verdicts)
}

// listeningDespiteFailure keeps the node's listeners up to date for the pods on the host network. It is empty if they cannot be read.
func (a *Agent) listeningDespiteFailure(node plan.Node) (ports string) {
	var err error
	if node.Listeners, err = a.Kernel.Listeners(); err == nil {
		ports, _ = a.listening.next(node, a.Kernel) // the pass has logged what is amiss
	}
	return ports
}

// announce tells the pods their verdicts. It must come after the kernel has their
// forwards, so that no gate opens early.
func (a *Agent) announce(logger klog.Logger, pods []*v1.Pod, verdicts map[types.UID]plan.Verdict) {
	before := *a.verdicts.Swap(&verdicts)
	for _, pod := range pods {
		verdict, live := verdicts[pod.UID]
		if live && gateIsOutdated(pod, verdict) {
			a.gateWriter.queue.Add(cache.MetaObjectToName(pod))
		}
		if !live || verdict == before[pod.UID] || verdict == plan.NothingToForward {
			continue
		}
		logger.V(2).Info("Decided on a pod", "pod", klog.KObj(pod), "reason", verdict.Reason, "message", verdict.Message)
		if slices.Contains(plan.Refusals, verdict.Reason) {
			a.events.Event(pod, v1.EventTypeWarning, "HostPortNotForwarded", verdict.Message)
		}
	}
}
