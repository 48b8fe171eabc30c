// Package loop registers the controller's reconcilers with controller-runtime, and gives them their metrics.
package loop

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Env is what the loops share. A unit test fills in the fields that its reconciler uses.
type Env struct {
	Manager manager.Manager
	// Client reads from the cache that the package view describes. What it returns must be copied before it is changed.
	Client client.Client
	// Holders reads the same cache.
	Holders view.Holders
	// Live reads from the API server.
	Live    client.Reader
	Clock   clock.WithTicker
	Events  record.EventRecorder
	Metrics Metrics
	// Namespace is the controller's own.
	Namespace     string
	SchedulerName string
	Args          *config.HostPortsArgs
	// Claims says whether the installation has HostPortClaim objects.
	Claims bool
}

// Loop brings each key that its sources give up to date, and retries until that succeeds.
type Loop[K comparable] struct {
	Name      string
	Reconcile reconcile.TypedFunc[K]
	Sources   []source.TypedSource[K]
	// Workers is 1 if it is left out. One key is never reconciled twice at once.
	Workers int
	// Queue is for a loop that needs an order of its own, or is also given keys by another.
	Queue Queue[K]
	// EveryReplica also runs the loop in the replicas that do not lead.
	EveryReplica bool
}

// Add registers a loop. It starts once its sources have synced, however long that takes, so a missing CRD or right stops no other.
func Add[K comparable](env Env, l Loop[K]) error {
	if l.Queue == nil {
		l.Queue = NewQueue[K](env, nil)
	}
	queue := &watchedQueue[K]{TypedRateLimitingInterface: l.Queue}
	labels := prometheus.Labels{"loop": l.Name}
	env.Metrics.Gauge("queue_depth", "Items that wait to be brought up to date.", labels, queue.Len)
	if !l.EveryReplica {
		env.Metrics.Gauge("working", "1 if this replica leads, and the loop has filled its caches.", labels, func() int { return int(queue.working.Load()) })
	}
	c, err := controller.NewTyped(l.Name, env.Manager, controller.TypedOptions[K]{
		Reconciler:              counted(l.Reconcile, env.Metrics.Counter("syncs_total", "Attempts to bring one item up to date.", labels), env.Metrics.Errors(l.Name)),
		MaxConcurrentReconciles: l.Workers,
		NeedLeaderElection:      new(!l.EveryReplica),
		CacheSyncTimeout:        math.MaxInt64,
		NewQueue:                func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] { return queue },
	})
	for _, s := range l.Sources {
		if err == nil {
			err = c.Watch(s)
		}
	}
	return err
}

// NewQueue returns a queue in which order decides which key is next. Without one, the keys are taken as they came.
func NewQueue[K comparable](env Env, order workqueue.Queue[K]) Queue[K] {
	return workqueue.NewTypedRateLimitingQueueWithConfig(backoff[K](), workqueue.TypedRateLimitingQueueConfig[K]{
		DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{
			Clock: env.Clock, Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Queue: order}),
		}),
	})
}

func backoff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[K](10*time.Millisecond, 30*time.Second)
}

// watchedQueue notes when a worker first asks for a key, which it does once the loop's sources have synced.
type watchedQueue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	working atomic.Int32
}

func (q *watchedQueue[K]) Get() (key K, shutdown bool) {
	q.working.Store(1)
	return q.TypedRateLimitingInterface.Get()
}

// lagRetries is how often a write may lose to an outdated cache, over about five seconds, before that counts as an error.
const lagRetries = 9

func counted[K comparable](next reconcile.TypedFunc[K], syncs, failures prometheus.Counter) reconcile.TypedFunc[K] {
	lags := backoff[K]()
	return func(ctx context.Context, key K) (reconcile.Result, error) {
		syncs.Inc()
		result, err := next(ctx, key)
		switch {
		case err == nil || ctx.Err() != nil:
			lags.Forget(key)
			return result, nil
		case IsLag(err) && lags.NumRequeues(key) < lagRetries:
			return reconcile.Result{RequeueAfter: lags.When(key)}, nil
		}
		failures.Inc()
		return reconcile.Result{}, err
	}
}

// IsLag reports whether a write may have failed only because the cache had not yet shown an earlier one.
func IsLag(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// Queue is where a source puts keys.
type Queue[K comparable] = workqueue.TypedRateLimitingInterface[K]

// Watch returns a source that calls changed for each event on objects of one kind. before is nil for an addition, and after for a deletion.
func Watch[T client.Object, K comparable](env Env, kind T, changed func(ctx context.Context, before, after T, q Queue[K])) source.TypedSource[K] {
	return watch(env, kind, true, changed)
}

// WatchChanges is Watch without the objects that are there at the start. It suits a loop to which another source then gives every key.
func WatchChanges[T client.Object, K comparable](env Env, kind T, changed func(ctx context.Context, before, after T, q Queue[K])) source.TypedSource[K] {
	return watch(env, kind, false, changed)
}

func watch[T client.Object, K comparable](env Env, kind T, firstList bool, changed func(ctx context.Context, before, after T, q Queue[K])) source.TypedSource[K] {
	var none T
	typed := func(stored client.Object) T { return view.Unpack(stored).(T) }
	return source.TypedKind(env.Manager.GetCache(), client.Object(kind), handler.TypedFuncs[client.Object, K]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q Queue[K]) {
			if firstList || !e.IsInInitialList {
				changed(ctx, none, typed(e.Object), q)
			}
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q Queue[K]) {
			changed(ctx, typed(e.ObjectOld), typed(e.ObjectNew), q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q Queue[K]) { changed(ctx, typed(e.Object), none, q) },
	})
}

// Once returns a source that gives one key when the loop starts.
func Once[K comparable](key K) source.TypedSource[K] {
	return source.TypedFunc[K](func(_ context.Context, q Queue[K]) error {
		q.Add(key)
		return nil
	})
}
