package agent

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const writeTimeout = 10 * time.Second

// writer calls write for each key in its queue, until that succeeds or the object is gone.
type writer struct {
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]
	write func(ctx context.Context, key cache.ObjectName) error
}

func newWriter(write func(context.Context, cache.ObjectName) error) *writer {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, 30*time.Second)
	return &writer{queue: workqueue.NewTypedRateLimitingQueue(backoff), write: write}
}

func (w *writer) run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	for {
		key, shutDown := w.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err := w.write(attempt, key)
		cancel()
		if err == nil || apierrors.IsNotFound(err) {
			w.queue.Forget(key)
		} else {
			klog.FromContext(ctx).Error(err, "Could not write to the API server; retrying", "object", key)
			w.queue.AddRateLimited(key)
		}
		w.queue.Done(key)
	}
}
