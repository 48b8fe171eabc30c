package binding

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/pkg/podports"
)

// maxAttempts bounds how long a pod that cannot be bound keeps its ports from others.
const maxAttempts = 4

// Commit binds the pod. For a pod with ports, an error means that the Binding has
// not committed and never can, so they may be given away. Until that is known
// Commit does not return, except when ctx ends, which it does only with the scheduler.
func (b *Binding) Commit(ctx context.Context) error {
	pod := b.Pod
	for attempt := 1; ; attempt++ {
		options, err := b.options()
		if err != nil {
			return err
		}
		cause := b.post(ctx, pod.ResourceVersion, options)
		if cause == nil {
			return nil
		}
		switch pod, err = b.settle(ctx, pod); {
		case err != nil:
			return fmt.Errorf("the outcome of the bind is unknown: %w", errors.Join(cause, err))
		case pod == nil:
			return errors.New("the pod was deleted")
		case b.committed(pod):
			return nil
		case pod.Spec.NodeName != "":
			return fmt.Errorf("something else bound the pod, to node %s", pod.Spec.NodeName)
		case pod.DeletionTimestamp != nil:
			return errors.New("the pod is being deleted")
		case !podports.SameRequests(pod, b.Pod):
			return errors.New("the pod's requests changed while it was being bound")
		case len(b.Annotations) > 0 && !podports.HasRoom(pod):
			return errors.New("the pod's annotations grew too large while it was being bound")
		case attempt == maxAttempts || isRefusal(cause):
			return cause
		}
	}
}

// settle returns the pod after a failed attempt. A pod without ports has none to
// give away too early, so as under DefaultBinder it is not kept waiting for proof.
func (b *Binding) settle(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	if !podports.HasPorts(b.Pod) {
		return reread(ctx, b.Pods, pod)
	}
	metrics.UnsettledBinds.Inc()
	defer metrics.UnsettledBinds.Dec()
	return Fence(ctx, b.Pods, pod, "the bind failed and is being settled")
}

func (b *Binding) committed(pod *v1.Pod) bool {
	record, wrote := b.Annotations[podports.RecordKey]
	return pod.Spec.NodeName == b.Node && (!wrote || podports.RawRecord(pod) == record)
}

// isRefusal reports whether sending the same Binding again is pointless.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsUnauthorized(err)
}
