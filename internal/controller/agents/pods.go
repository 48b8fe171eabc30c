package agentcheck

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"hostports.dev/scheduler/internal/kube/forwarding"
)

// pullWithin is how long a new agent pod may wait for its image. The kubelet pulls one
// image at a time, so an ordinary upgrade can wait behind another pod's large one.
const pullWithin = 5 * time.Minute

const agentsIndex, openGatesIndex = "hostports.dev/agents", "hostports.dev/open-gates"

var indexers = cache.Indexers{
	agentsIndex: byNode(func(pod *v1.Pod) bool {
		return pod.Spec.HostNetwork && pod.Spec.ServiceAccountName == forwarding.AgentName
	}),
	openGatesIndex: byNode(func(pod *v1.Pod) bool {
		return forwarding.Gate(pod).Status == v1.ConditionTrue && forwarding.Needed(pod)
	}),
}

func byNode(include func(*v1.Pod) bool) cache.IndexFunc {
	return func(object any) ([]string, error) {
		if pod := object.(*v1.Pod); include(pod) {
			return []string{pod.Spec.NodeName}, nil
		}
		return nil, nil
	}
}

// podIndex finds the few pods of a node that the checker cares about.
type podIndex struct{ cache.Indexer }

func (x podIndex) on(index, node string) (pods []*v1.Pod) {
	objects, _ := x.ByIndex(index, node) // fails only for an unknown index
	for _, object := range objects {
		pods = append(pods, object.(*v1.Pod))
	}
	return pods
}

func (x podIndex) withOpenGates(node string) []*v1.Pod { return x.on(openGatesIndex, node) }

func (x podIndex) agentIsReadyOrStarting(node string, now time.Time) bool {
	return slices.ContainsFunc(x.on(agentsIndex, node), func(pod *v1.Pod) bool {
		return podutil.IsPodReady(pod) || now.Sub(pod.CreationTimestamp.Time) < pullWithin && isBeingCreated(pod)
	})
}

// isBeingCreated reports whether the kubelet is at work on the pod, and has met no error.
func isBeingCreated(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodPending && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "ContainerCreating"
	})
}
