package endpoints

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
)

const (
	// reviewDelay gathers changes, and gives the pods that were applied with a Service time to appear.
	reviewDelay = 3 * time.Second
	// recheck is how long a look at Kubernetes' own slices is trusted.
	recheck = time.Minute
	// reminder is shorter than the hour for which the API server keeps an event.
	reminder = 45 * time.Minute
)

// reviewer tells the author of a Service why one of its ports leads nowhere.
type reviewer struct {
	loop.Env
	cluster

	mu      sync.Mutex
	reports map[client.ObjectKey]report // of the Services that have warnings, or have needed a look
}

// report is what the last review of a Service found.
type report struct {
	uid      types.UID
	warnings []warning
	warnedAt time.Time
	look     look
}

// look is the names of the ports that Kubernetes' own controller published for one version of a Service.
type look struct {
	version   string
	at        time.Time
	published []string
}

func newReviewer(env loop.Env, c cluster) *reviewer {
	return &reviewer{Env: env, cluster: c, reports: map[client.ObjectKey]report{}}
}

func (r *reviewer) misconfigured() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.reports {
		if slices.ContainsFunc(report.warnings, func(w warning) bool { return w.reason == notPublished }) {
			count++
		}
	}
	return count
}

// Reconcile gives a Service its events, if they have changed or are about to expire.
func (r *reviewer) Reconcile(ctx context.Context, name client.ObjectKey) (reconcile.Result, error) {
	s, err := r.service(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	r.mu.Lock()
	last := r.reports[name]
	r.mu.Unlock()
	var next report
	if s != nil {
		if next, err = r.review(ctx, s, last.look); err != nil {
			return reconcile.Result{}, err
		}
	}
	next.warnedAt = last.warnedAt
	if next.uid != last.uid || !slices.Equal(next.warnings, last.warnings) || r.Clock.Since(last.warnedAt) >= reminder {
		next.warnedAt = r.Clock.Now()
		for _, w := range next.warnings {
			r.Events.Event(s.Service, v1.EventTypeWarning, w.reason, w.text)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(next.warnings) == 0 && next.look.at.IsZero() {
		delete(r.reports, name)
		return reconcile.Result{}, nil
	}
	r.reports[name] = next
	return reconcile.Result{RequeueAfter: recheck}, nil
}

func (r *reviewer) review(ctx context.Context, s *service, last look) (report, error) {
	var backends []backend
	for _, pod := range r.selected(ctx, s) {
		b, err := r.backendOf(ctx, pod)
		if err != nil {
			return report{}, err
		}
		backends = append(backends, b)
	}
	found := report{uid: s.UID, warnings: warningsFor(s, backends, nil)}
	// Most pods are not in the cache, and one of those may declare a name that ours lack.
	if len(found.warnings) == 0 || !slices.ContainsFunc(s.Spec.Ports, func(port v1.ServicePort) bool { return isUnresolved(s, port, backends) }) {
		return found, nil
	}
	var err error
	if found.look = last; last.version != s.ResourceVersion || r.Clock.Since(last.at) >= recheck {
		found.look, err = r.lookAtStockSlices(ctx, s)
	}
	found.warnings = warningsFor(s, backends, found.look.published)
	return found, err
}

func (r *reviewer) lookAtStockSlices(ctx context.Context, s *service) (look, error) {
	list, err := view.StockSlices(ctx, r.Live, s.Service)
	if err != nil {
		return look{}, fmt.Errorf("listing Kubernetes' own EndpointSlices: %w", err)
	}
	found := look{version: s.ResourceVersion, at: r.Clock.Now()}
	for _, slice := range list.Items {
		for _, port := range slice.Ports {
			found.published = append(found.published, ptr.Deref(port.Name, ""))
		}
	}
	return found, nil
}
