package hostports

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/informer"
	"hostports.dev/scheduler/pkg/podports"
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
			s.podDeleted(before)
		case after.Spec.NodeName != "" && isPreemptor(before) && podports.HasPorts(after):
			// Room was being left for it, perhaps more than it took, or on another node.
			s.wake(ctx, h, "")
		}
	})))
	_, nodeErr := core.Nodes().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Node) {
		s.monitor.NodeChanged(before, after)
		switch {
		case before == nil:
		case after == nil:
			s.nodes.prune(s.nodeExists)
		case !slices.Equal(before.Status.Addresses, after.Status.Addresses):
			s.wake(ctx, h, "")
		}
	}))
	_, namespaceErr := core.Namespaces().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Namespace) {
		if after != nil && (before == nil || !maps.Equal(before.Labels, after.Labels)) {
			s.wake(ctx, h, after.Name)
		}
	}))
	return errors.Join(podErr, nodeErr, namespaceErr)
}

// isPreemptor tells a pod that waits for its victims from one that is nominated
// only while it passes through Permit and PreBind.
func isPreemptor(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" &&
		slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled })
}

func (s *shared) podDeleted(pod *v1.Pod) {
	if pod.Spec.NodeName != "" && podports.HasPorts(pod) && s.nodeExists(pod.Spec.NodeName) {
		s.nodes.get(pod.Spec.NodeName).podDeleted(pod)
	}
	s.nodes.unreserve(pod.UID)
}

func (s *shared) nodeExists(name string) bool {
	_, err := s.nodeLister.Get(name)
	return err == nil
}

// wake retries the unbound pods with ports, in one namespace or, given "", in all.
// Profiles share the queue, so any profile's handle serves.
func (s *shared) wake(ctx context.Context, h handle, namespace string) {
	// Before the first cycle no pod has been refused, and the handle may have no queue yet.
	if !s.scheduling.Load() {
		return
	}
	waiting := map[string]*v1.Pod{}
	for _, pod := range s.pods.Unbound() {
		if _, ours := s.profiles[pod.Spec.SchedulerName]; ours && (namespace == "" || namespace == pod.Namespace) {
			waiting[string(pod.UID)] = pod
		}
	}
	if len(waiting) > 0 {
		h.Activate(klog.FromContext(ctx), waiting)
	}
}
