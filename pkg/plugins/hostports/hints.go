package hostports

import (
	"cmp"
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
)

// EventsToRegister returns the events after which a refused pod may fit.
//
// It is also the first call after the profile is complete, and its error stops
// the start, so it checks the profile and starts to follow the cluster.
func (pl *HostPorts) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	if err := errors.Join(pl.checkProfile(), pl.profile.Start()); err != nil {
		return nil, err
	}
	podLeft := func(waiting, departed, _ *v1.Pod) (bool, string) { return pl.profile.Wakeup.PodLeft(waiting, departed) }
	nodeAdded := func(waiting *v1.Pod, _, node *v1.Node) (bool, string) {
		return pl.profile.Wakeup.NodeAdded(waiting, node)
	}
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: assignedPod, ActionType: fwk.Delete}, QueueingHintFn: hint(podLeft)},
		{Event: fwk.ClusterEvent{Resource: targetPod, ActionType: fwk.Update}, QueueingHintFn: hint(pl.profile.Wakeup.PodUpdated)},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}, QueueingHintFn: hint(nodeAdded)},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.UpdateNodeLabel | fwk.UpdateNodeAnnotation}, QueueingHintFn: hint(pl.profile.Wakeup.NodeUpdated)},
	}, nil
}

// hint adapts a function that says whether an event is worth a retry of the waiting pod, and why.
func hint[T interface {
	comparable
	klog.KMetadata
}](decide func(waiting *v1.Pod, before, after T) (bool, string)) fwk.QueueingHintFn {
	return func(logger klog.Logger, waiting *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
		var none T
		before, after, err := util.As[T](oldObj, newObj)
		changed := cmp.Or(before, after)
		if err != nil || changed == none { // the informer may have lost the last state of a deleted pod
			return fwk.Queue, err
		}
		verdict := fwk.QueueSkip
		worth, why := decide(waiting, before, after)
		if worth {
			verdict = fwk.Queue
		}
		if logger := logger.V(5); logger.Enabled() {
			logger.Info(why, "pod", klog.KObj(waiting), "changed", klog.KObj(changed), "hint", verdict)
		}
		return verdict, nil
	}
}
