package agents

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

// pullWithin is how long a new agent pod may wait for its image. The kubelet pulls one
// image at a time, so an ordinary upgrade can wait behind another pod's large one.
const pullWithin = 5 * time.Minute

func hasOpenGate(pod *v1.Pod) bool {
	return forwarding.Gate(pod).Status == v1.ConditionTrue && forwarding.Needed(pod)
}

// agentAmong reports whether one of a node's pods is a Ready agent, and if not, how much longer one may take to be created.
func agentAmong(pods []*v1.Pod, now time.Time) (ready bool, pullLeft time.Duration) {
	for _, pod := range pods {
		switch {
		case !view.IsAgent(pod):
		case podports.IsReady(pod):
			return true, 0
		case isBeingCreated(pod):
			pullLeft = max(pullLeft, pod.CreationTimestamp.Add(pullWithin).Sub(now))
		}
	}
	return false, pullLeft
}

// isBeingCreated reports whether the kubelet is at work on the pod, and has met no error.
func isBeingCreated(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodPending && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "ContainerCreating"
	})
}
