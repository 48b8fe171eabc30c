package latecomers

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file decides which pods must leave a node. It does no I/O.

// verdict is one reason for which a pod must leave.
type verdict struct {
	pod *v1.Pod
	// first is the pod that had the port before it, or nil if a claim keeps the port.
	first *v1.Pod
	// message names no other pod, since that may be another tenant's.
	message string
}

// holder is a pod with its assigned ports, or a claim whose pod is away.
type holder struct {
	pod   *v1.Pod
	ports []podports.Holding
}

// judge takes the pods and the claims of one node. protects is that of Options.
func judge(pods []*v1.Pod, kept []*claims.Claim, protects func(schedulerName string) bool) (verdicts []verdict) {
	holders := holdersAmong(pods, kept, protects)
	var assigned []podports.Holding
	for _, h := range holders {
		assigned = append(assigned, h.ports...)
	}
	// Nothing limits a pod's static ports, so most are ruled out without a look at each holder.
	node := allocator.NewNode(nil, assigned)
	for _, pod := range pods {
		contested := slices.DeleteFunc(podports.Static(pod), node.IsFree)
		for _, h := range holders {
			i := slices.IndexFunc(contested, func(port podports.Holding) bool { return slices.ContainsFunc(h.ports, port.Overlaps) })
			// Our scheduler knew the claims when it placed its own pods, so a claim in their way is the later of the two.
			if i < 0 || h.pod == pod || h.pod == nil && protects(pod.Spec.SchedulerName) {
				continue
			}
			if v, ok := decide(h, pod, contested[i]); ok {
				verdicts = append(verdicts, v)
			}
		}
	}
	return verdicts
}

func holdersAmong(pods []*v1.Pod, kept []*claims.Claim, protects func(string) bool) (holders []holder) {
	for _, pod := range pods {
		// No pod is stopped on the word of a record that is damaged or does not answer its requests.
		if answers, err := podports.Answers(pod); err == nil && protects(pod.Spec.SchedulerName) {
			holders = append(holders, holder{pod, podports.ToHoldings(answers)})
		}
	}
	for _, c := range kept {
		if protects("") && !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return claims.NameOf(pod) == c.NamespacedName }) {
			holders = append(holders, holder{ports: podports.ToHoldings(c.Ports)})
		}
	}
	return holders
}

// decide takes a holder, and a pod that has one of the holder's ports as a static one.
func decide(h holder, static *v1.Pod, port podports.Holding) (_ verdict, anyLeaves bool) {
	const advice = "choose a hostPort outside the pools, or list this one in the node's annotation hostports.dev/reserved"
	// A kubelet runs its own pod whatever becomes of the mirror.
	_, isMirror := static.Annotations[v1.MirrorPodAnnotationKey]
	switch node := static.Spec.NodeName; {
	case h.pod == nil:
		// A pod that is away loses no packets, so a pod that already runs is not stopped for it.
		return verdict{static, nil, fmt.Sprintf("host port %s on node %s is kept for another pod: %s", port, node, advice)}, !isMirror && !podports.HasStarted(static)
	case cameSecond(h.pod, static):
		return verdict{h.pod, static, fmt.Sprintf("host port %s on node %s was taken by another pod's hostPort while it was being assigned: a new pod gets another", port, node)}, true
	default:
		return verdict{static, h.pod, fmt.Sprintf("host port %s on node %s is assigned to another pod: %s", port, node, advice)}, !isMirror
	}
}

// clearlyLater is more than an API server can take from dating a request to storing it, with the servers' clocks a little apart.
const clearlyLater = time.Minute

// cameSecond reports whether the pod with the assigned port surely came to the node after the other. That takes a bind that was in
// flight as the other arrived, or a watch that was late. In doubt it came first. Only what is stored counts, so all leaders agree.
func cameSecond(assigned, static *v1.Pod) bool {
	later := arrival(assigned).Sub(arrival(static))
	// Until a kubelet takes a pod up, its version is that of its bind. The other's is that of its arrival or a later one.
	untouched := assigned.Status.StartTime == nil && !podports.HasStarted(assigned) && assigned.DeletionTimestamp == nil
	a, aErr := strconv.ParseUint(assigned.ResourceVersion, 10, 64)
	s, sErr := strconv.ParseUint(static.ResourceVersion, 10, 64)
	return later > clearlyLater || later >= 0 && untouched && aErr == nil && sErr == nil && a > s
}

// arrival returns when the API server bound the pod, or created it with its node.
func arrival(pod *v1.Pod) time.Time {
	// In the second case the condition is missing, or has the time of the kubelet's clock.
	if _, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); scheduled != nil && scheduled.LastTransitionTime.After(pod.CreationTimestamp.Time) {
		return scheduled.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}
