package binding

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/metrics"
)

// maxAttempts bounds how long a pod that cannot be bound keeps its ports from others.
const maxAttempts = 4

// ErrGoneUnseen says that the pod was deleted before it could be seen whether a Binding had been applied.
var ErrGoneUnseen = errors.New("the pod was deleted, perhaps after it was bound")

// Commit binds the pod. For a pod with ports, an error means that it does not hold them
// and never will, so they may be given away. Commit does not return until
// it knows that, unless ctx ends, which happens only when the scheduler stops.
func (b *Binding) Commit(ctx context.Context) error {
	if b.Dispatcher != nil {
		return b.dispatch(ctx)
	}
	return b.commit(ctx)
}

func (b *Binding) commit(ctx context.Context) error {
	pod := b.newestKnown()
	for attempt := 1; ; attempt++ {
		options, err := b.options()
		if err != nil {
			return err
		}
		cause := b.Pods.Bind(ctx, b.object(pod.ResourceVersion), options)
		if cause == nil {
			return nil
		}
		if pod, err = b.settle(ctx, pod); err != nil {
			return fmt.Errorf("the outcome of the bind is unknown: %w", errors.Join(cause, err))
		}
		if pod == nil && !apierrors.IsNotFound(cause) {
			return ErrGoneUnseen
		}
		if pod != nil && b.committed(pod) {
			return nil
		}
		if err := b.checkPlacement(pod); err != nil {
			return err
		}
		if attempt == maxAttempts || isRefusal(cause) {
			return cause
		}
	}
}

// newestKnown returns the version of the pod to try first. The scheduler sets the
// nominatedNodeName of a pod that waits in Permit or PreBind, so a Binding for
// the version that was scheduled would always meet a conflict.
func (b *Binding) newestKnown() *v1.Pod {
	if b.Cache != nil {
		if cached, err := b.Cache.Pods(b.Pod.Namespace).Get(b.Pod.Name); err == nil && b.checkPlacement(cached) == nil {
			return cached
		}
	}
	return b.Pod
}

// checkPlacement returns why the placement no longer suits a later version of the
// pod, or nil if it still does. A nil pod is one that is gone.
func (b *Binding) checkPlacement(pod *v1.Pod) error {
	switch {
	case pod == nil || pod.UID != b.Pod.UID:
		return errors.New("the pod was deleted")
	case pod.Spec.NodeName != "":
		return fmt.Errorf("something else bound the pod, to node %s", pod.Spec.NodeName)
	case pod.DeletionTimestamp != nil:
		return errors.New("the pod is being deleted")
	case !podports.SameRequests(pod, b.Pod):
		return errors.New("the pod's requests changed while it was being bound")
	case len(b.Annotations) > 0 && !podports.HasRoom(pod):
		return errors.New("the pod's annotations grew too large while it was being bound")
	}
	return nil
}

// settle returns the pod as it is after a failed attempt, once that attempt can no longer
// be applied. A pod without ports has nothing to protect, so it is only read again.
func (b *Binding) settle(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	if !podports.HasPorts(b.Pod) {
		return reread(ctx, b.Pods, pod)
	}
	metrics.UnsettledBinds.Inc()
	defer metrics.UnsettledBinds.Dec()
	return Fence(ctx, b.Pods, pod, "the bind failed and is being settled")
}

// committed reports whether the pod is on our node, with our record if we sent one.
func (b *Binding) committed(pod *v1.Pod) bool {
	record, wrote := b.Annotations[podports.RecordKey]
	return pod.Spec.NodeName == b.Node && (!wrote || pod.Annotations[podports.RecordKey] == record)
}

// isRefusal reports whether sending the same Binding again is pointless.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsUnauthorized(err)
}
