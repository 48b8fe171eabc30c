package monitor

import (
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/pkg/allocator"
)

// reportWaiting counts a profile's pods by the refusal in their PodScheduled
// condition. Reading it back from the pods leaves no second list to go stale.
func reportWaiting(profile string, unbound []*v1.Pod) {
	counts := map[allocator.Reason]int{}
	for _, pod := range unbound {
		for _, condition := range pod.Status.Conditions {
			if pod.Spec.SchedulerName == profile && condition.Type == v1.PodScheduled {
				if reason, ok := allocator.ReasonIn(condition.Message); ok {
					counts[reason]++
				}
			}
		}
	}
	for _, reason := range allocator.Reasons() {
		metrics.WaitingPods.WithLabelValues(profile, string(reason)).Set(float64(counts[reason]))
	}
}
