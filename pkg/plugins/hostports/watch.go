package hostports

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/kube/informer"
	"hostports.dev/scheduler/internal/scheduler/wakeup"
)

// watch follows the changes for which the scheduling queue has no event, cleans up
// after deletions and feeds the monitor. These handlers run in no order with the
// scheduler's own, so none of them may make a port look free.
func (s *shared) watch(ctx context.Context, h handle) error {
	core := s.informers.Core().V1()
	_, podErr := core.Pods().Informer().AddEventHandler(informer.AfterFirstList(informer.OnChange(func(before, after *v1.Pod) {
		s.monitor.PodChanged(before, after)
		switch {
		case before == nil:
		case after == nil || after.UID != before.UID:
			s.ports.PodLeft(before)
			s.refusedAtHome.Delete(before.UID)
		default:
			s.wake(ctx, h, s.wakeup.NomineeChanged(before, after))
		}
	})))
	_, nodeErr := core.Nodes().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Node) {
		s.monitor.NodeChanged(before, after)
		switch {
		case before == nil:
		case after == nil:
			s.ports.Prune()
		default:
			s.wake(ctx, h, s.wakeup.AddressesChanged(before, after))
		}
	}))
	_, namespaceErr := core.Namespaces().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Namespace) {
		s.wake(ctx, h, s.wakeup.NamespaceChanged(before, after))
	}))
	return errors.Join(podErr, nodeErr, namespaceErr)
}

// wake retries the unbound pods with ports that a change concerns.
// Profiles share the queue, so any profile's handle serves.
func (s *shared) wake(ctx context.Context, h handle, concerns wakeup.Concerns) {
	// Before the first cycle no pod has been refused, and the handle may have no queue yet.
	if concerns == nil || !s.scheduling.Load() {
		return
	}
	waiting := map[string]*v1.Pod{}
	for _, pod := range s.pods.Unbound() {
		if _, ours := s.profiles[pod.Spec.SchedulerName]; ours && concerns(pod) {
			waiting[string(pod.UID)] = pod
		}
	}
	if len(waiting) > 0 {
		h.Activate(klog.FromContext(ctx), waiting)
	}
}

// retryIfAddressesChanged closes a race. The handler above may wake a pod for a new address before
// the scheduler's own has updated the node. The pod is then refused again, and no event follows.
func (pl *HostPorts) retryIfAddressesChanged(ctx context.Context, pod *v1.Pod, seen *v1.Node) {
	if live, err := pl.nodes.Get(seen.Name); err == nil && !slices.Equal(live.Status.Addresses, seen.Status.Addresses) {
		pl.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{pod.Name: pod})
	}
}
