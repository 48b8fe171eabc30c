package takeover

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/binding"
)

const (
	// giveUp bounds the fencing of all pods, so that those whose status cannot be
	// written do not stop all scheduling. It is the API server's default
	// --request-timeout, after which a running server has cut off a predecessor's request.
	giveUp = time.Minute

	workers = 32
)

// fence moves every pod with host ports that a predecessor could be binding to a
// new resourceVersion. Nil means that scheduling may start, and not that every pod
// was moved: after giveUp it logs how many are left, and goes on. It fails only
// when ctx ends.
func fence(ctx context.Context, client kubernetes.Interface, profiles []string) error {
	logger := klog.FromContext(ctx)
	var unbound []*v1.Pod
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var err error
		if unbound, err = listUnbound(ctx, client, profiles); err != nil {
			logger.Error(err, "Cannot list the pods that an earlier scheduler may be binding")
		}
		return err == nil, nil
	})
	if err != nil {
		return err
	}

	limited, cancel := context.WithTimeout(ctx, giveUp)
	defer cancel()
	var fenced atomic.Int64
	workqueue.ParallelizeUntil(limited, workers, len(unbound), func(i int) {
		pod := unbound[i]
		if binding.FenceListed(limited, client.CoreV1().Pods(pod.Namespace), pod, "a scheduler is taking over") == nil {
			fenced.Add(1)
		}
	})
	if left := len(unbound) - int(fenced.Load()); left > 0 {
		logger.Error(limited.Err(), "Going on without fencing some pods", "pods", left)
	}
	logger.Info("Fenced the binds of any earlier scheduler", "pods", fenced.Load())
	return ctx.Err()
}

func listUnbound(ctx context.Context, client kubernetes.Interface, profiles []string) ([]*v1.Pod, error) {
	var unbound []*v1.Pod
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	err := list.EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="}, func(object runtime.Object) error {
		// The API server binds neither a gated pod nor one that is being deleted.
		if pod := object.(*v1.Pod); slices.Contains(profiles, pod.Spec.SchedulerName) && podports.HasPorts(pod) &&
			len(pod.Spec.SchedulingGates) == 0 && pod.DeletionTimestamp == nil {
			unbound = append(unbound, pod)
		}
		return nil
	})
	return unbound, err
}
