// Package agent is the node agent: it keeps the kernel's forwards in step with
// the node's pods, and tells the cluster what it has done.
//
// One loop makes a whole plan and applies it, after any change and on a timer.
// Writes to the API server have queues of their own, so they delay no packet.
package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/pkg/portset"
)

const (
	// AuditInterval is how often the agent looks for what it cannot watch:
	// changes to its table, and sockets.
	AuditInterval = 5 * time.Second
	// syncTimeout bounds one pass. A node that has not managed one for this long
	// stops offering to forward.
	syncTimeout = time.Minute

	component = "hostport-agent"
)

// Kernel is what the agent needs of the node. Package kernel documents the methods.
type Kernel interface {
	Forward(forwards plan.Forwards, except ...plan.ServicePort) error
	DeleteStaleFlows() (int, error)
	Audit() (changed bool, err error)
	Remove() error
	Listeners() (plan.Listeners, error)
	Ephemeral() (portset.Set, error)
}

// Options are an agent's settings and its means.
type Options struct {
	NodeName  string
	NodePorts portset.Set
	Client    typedv1.CoreV1Interface
	Kernel    Kernel
	Clock     clock.WithTicker
}

// Agent forwards the ports of one node's pods.
type Agent struct {
	Options
	caches  *caches
	metrics *metrics
	events  record.EventRecorder

	wake        chan struct{}
	gates, node *writer

	// The loop publishes these for the writers and the health checks.
	verdicts atomic.Pointer[map[types.UID]plan.Verdict]
	status   atomic.Pointer[nodeStatus]
	lastPass atomic.Pointer[pass]

	// The loop alone uses these.
	lastSuccess time.Time
	unowned     *portset.Set
}

// pass is the outcome of one turn of the loop.
type pass struct {
	ended time.Time
	err   error
}

// New returns an agent that has not started.
func New(options Options) *Agent {
	a := &Agent{Options: options, caches: newCaches(options.Client, options.NodeName), metrics: newMetrics(), wake: make(chan struct{}, 1)}
	a.gates, a.node = newWriter(a.writeGate), newWriter(a.writeNode)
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

	if err := a.caches.start(ctx, &workers, a.poke, func() { a.node.queue.Add(a.NodeName) }); err != nil {
		return err
	}
	workers.Go(func() { a.gates.run(ctx) })
	workers.Go(func() { a.node.run(ctx) })
	// A plan made from half-filled caches would remove forwards that are in use.
	if !a.caches.await(ctx) {
		return nil
	}
	if _, exists := a.caches.node(a.NodeName); !exists {
		klog.FromContext(ctx).Info("No node has this name yet; if it stays so, check --node-name", "node", a.NodeName)
	}

	ticker := a.Clock.NewTicker(AuditInterval)
	defer ticker.Stop()
	a.lastSuccess = a.Clock.Now()
	for audit := true; ; {
		a.turn(ctx, audit)
		select {
		case <-ctx.Done():
			return nil
		case <-a.wake:
			audit = false
		case <-ticker.C():
			audit = true
		}
	}
}

func (a *Agent) poke() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *Agent) turn(ctx context.Context, audit bool) {
	start := a.Clock.Now()
	err := a.sync(ctx, audit)
	now := a.Clock.Now()
	previous := a.lastPass.Swap(&pass{now, err})
	a.metrics.syncDuration.Observe(now.Sub(start).Seconds())
	if err == nil {
		a.lastSuccess = now
		a.metrics.lastSync.Set(float64(now.Unix()))
		return
	}
	klog.FromContext(ctx).Error(err, "Could not update the forwards")
	a.metrics.syncErrors.Inc()
	if previous == nil || previous.err == nil {
		a.poke() // a table flushed since the last audit fails once
	}
	if now.Sub(a.lastSuccess) >= syncTimeout {
		a.setStatus(nodeStatus{broken: true})
	}
}

func (a *Agent) sync(ctx context.Context, audit bool) error {
	logger := klog.FromContext(ctx)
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
	pods := a.caches.podList()
	decided := plan.Decide(plan.Node{Name: a.NodeName, Pods: pods, OptedIn: a.caches.optedIn, Listeners: listeners, NodePorts: a.NodePorts})
	if err := a.Kernel.Forward(decided.Forwards); err != nil {
		return err
	}
	deleted, err := a.Kernel.DeleteStaleFlows()
	a.metrics.deletedFlows.Add(float64(deleted))
	if err != nil {
		return err
	}
	a.metrics.observe(decided)
	a.announce(logger, pods, decided.Verdicts)
	if audit {
		return a.noteListeners(listeners.Unowned(pods))
	}
	return nil
}

// announce comes after the kernel has the plan, so a gate never opens early.
func (a *Agent) announce(logger klog.Logger, pods []*v1.Pod, verdicts map[types.UID]plan.Verdict) {
	before := *a.verdicts.Swap(&verdicts)
	for _, pod := range pods {
		verdict, live := verdicts[pod.UID]
		if live && gateLags(pod, verdict) {
			a.gates.queue.Add(keyOf(pod))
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

// alive fails if the loop is stuck. Waiting for the API server is not that.
func (a *Agent) alive() error {
	if last := a.lastPass.Load(); last != nil && a.Clock.Since(last.ended) > 2*syncTimeout {
		return errors.New("the agent's loop is stuck")
	}
	return nil
}

func (a *Agent) ready() error {
	if last := a.lastPass.Load(); last != nil {
		return last.err
	}
	return errors.New("waiting for the node's pods from the API server")
}
