package hostports

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"hostports.dev/scheduler/internal/holdings"
	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/nodeconfig"
	"hostports.dev/scheduler/pkg/podports"
)

// EventsToRegister returns the events after which a refused pod may fit. Their
// hints run under the queue's lock, so they read nothing but their arguments.
//
// It is also the first call after the profile is complete, and its error stops
// the start, so it checks the profile.
func (pl *HostPorts) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	if err := pl.checkProfile(); err != nil {
		return nil, err
	}
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: assignedPod, ActionType: fwk.Delete}, QueueingHintFn: hint(podLeft)},
		{Event: fwk.ClusterEvent{Resource: targetPod, ActionType: fwk.Update}, QueueingHintFn: hint(podUpdated)},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.UpdateNodeLabel | fwk.UpdateNodeAnnotation}, QueueingHintFn: hint(nodeUpdated)},
	}, nil
}

// hint adapts a function that says whether an event is worth a retry of the waiting pod, and why.
func hint[T klog.KMetadata](decide func(waiting *v1.Pod, before, after T) (fwk.QueueingHint, string)) fwk.QueueingHintFn {
	return func(logger klog.Logger, waiting *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
		before, after, err := util.As[T](oldObj, newObj)
		if err != nil {
			return fwk.Queue, err
		}
		verdict, why := decide(waiting, before, after)
		if logger := logger.V(5); logger.Enabled() {
			logger.Info(why, "pod", klog.KObj(waiting), "changed", klog.KObj(before), "hint", verdict)
		}
		return verdict, nil
	}
}

// podLeft also wakes preemptors, which DefaultPreemption leaves to the plugin
// that refused them. The departed pod may be an assumed or a nominated one, with
// requests and no record, so its numbers are not always known.
func podLeft(waiting, departed, _ *v1.Pod) (fwk.QueueingHint, string) {
	if !podports.HasPorts(departed) {
		return fwk.QueueSkip, "The pod that left had no host ports"
	}
	if podports.HasRequests(waiting) || podports.HasRequests(departed) {
		return fwk.Queue, "The pod that left may have freed a host port that this pod can use"
	}
	held, _ := holdings.Of(departed)
	freed := allocator.NewNode(nil, held)
	if slices.ContainsFunc(podports.Static(waiting), func(wanted podports.Holding) bool { return !freed.IsFree(wanted) }) {
		return fwk.Queue, "The pod that left freed a static host port of this pod"
	}
	return fwk.QueueSkip, "The pod that left held none of this pod's static host ports"
}

func podUpdated(waiting, before, after *v1.Pod) (fwk.QueueingHint, string) {
	if after.UID == waiting.UID && !podports.SameRequests(before, after) {
		return fwk.Queue, "This pod's host port requests changed"
	}
	return fwk.QueueSkip, "This pod's host port requests did not change"
}

func nodeUpdated(_ *v1.Pod, before, after *v1.Node) (fwk.QueueingHint, string) {
	if !maps.Equal(before.Labels, after.Labels) || !nodeconfig.SameAnnotations(before, after) {
		return fwk.Queue, "The node's labels or host port annotations changed"
	}
	return fwk.QueueSkip, "The node's labels and host port annotations did not change"
}
