// Package audit tells of pods whose host ports are in trouble, by events and metrics. It changes nothing.
package audit

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
)

// period is the least time between two audits of a node.
const period = 5 * time.Second

// auditor audits one node at a time.
type auditor struct {
	loop.Env
	gauges map[string]prometheus.Gauge  // by reason
	known  map[string]sets.Set[trouble] // by node
	// clean has the nodes whose last audit is over, and found nothing. On any other, each change of a pod may end a finding.
	clean sync.Map
}

// Add registers the loop audit.
func Add(env loop.Env) error {
	a := newAuditor(env)
	return loop.Add(env, loop.Loop[string]{Name: "audit", Reconcile: a.reconcile, Sources: []source.TypedSource[string]{
		loop.Watch(env, &v1.Node{}, func(_ context.Context, before, after *v1.Node, q loop.Queue[string]) {
			q.AddAfter(cmp.Or(after, before).Name, period)
		}),
		loop.Watch(env, &v1.Pod{}, a.podChanged),
	}})
}

func newAuditor(env loop.Env) *auditor {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(env.Metrics.Registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &auditor{Env: env, known: map[string]sets.Set[trouble]{}, gauges: map[string]prometheus.Gauge{
		reasonClash:      gauge("hostports_clashes", "Bound pods that hold a port which another pod on their node also holds."),
		reasonUnreadable: gauge("hostports_unreadable_records", "Bound pods whose assignment record is damaged or from a newer release."),
		reasonUnassigned: gauge("hostports_unassigned_pods", "Bound pods that request host ports and were assigned none."),
		reasonAddress:    gauge("hostports_stale_address_pods", "Bound pods that were told an address which their node no longer has."),
	}}
}

func (a *auditor) podChanged(ctx context.Context, before, after *v1.Pod, q loop.Queue[string]) {
	samePod := before != nil && after != nil && before.UID == after.UID
	// Whoever wrote the pod's template may never see the warnings of admission, if an operator stands between
	// them. A pod that has started is passed over, so that a new leader does not tell every old pod again.
	if after != nil && !samePod && after.Status.Phase == v1.PodPending {
		if found := view.Mistakes(after); len(found) > 0 {
			a.Events.Eventf(after, v1.EventTypeWarning, reasonMistake, "%.1000s", strings.Join(found, ". "))
		}
	}
	if samePod && before.Spec.NodeName == after.Spec.NodeName && maps.Equal(before.Annotations, after.Annotations) {
		return
	}
	for _, pod := range [...]*v1.Pod{before, after} {
		if pod == nil || pod.Spec.NodeName == "" {
			continue
		}
		if _, clean := a.clean.Load(pod.Spec.NodeName); !clean || pod == after && a.mayBeInTrouble(ctx, pod) {
			q.AddAfter(pod.Spec.NodeName, period)
		}
	}
}

// mayBeInTrouble looks at one pod, which spares an ordinary bind the audit of its whole node.
func (a *auditor) mayBeInTrouble(ctx context.Context, pod *v1.Pod) bool {
	node := &v1.Node{}
	near, err := a.Holders.Neighbours(ctx, a.Client, pod)
	return err != nil || a.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node) != nil || len(inspect(node, append(near, pod))) > 0
}

// reconcile raises an event for each finding that is new since the node's last audit.
func (a *auditor) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	a.clean.Delete(name)
	found, err := a.audit(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	last, now := a.known[name], sets.KeySet(found)
	for t := range now.Difference(last) {
		a.gauges[t.reason].Inc()
		a.Events.Event(found[t].pod, v1.EventTypeWarning, t.reason, found[t].message)
	}
	for t := range last.Difference(now) {
		a.gauges[t.reason].Dec()
	}
	a.known[name] = now
	if now.Len() == 0 {
		delete(a.known, name)
	}
	if found != nil && len(found) == 0 {
		a.clean.Store(name, nil)
	}
	return reconcile.Result{}, nil
}

// audit returns nil if the node is gone.
func (a *auditor) audit(ctx context.Context, name string) (findings, error) {
	node := &v1.Node{}
	if err := a.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	pods, err := view.Pods(ctx, a.Client, view.OnNode(name))
	return inspect(node, pods), err
}
