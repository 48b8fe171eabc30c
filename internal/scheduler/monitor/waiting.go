package monitor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/podindex"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Waiting counts the unschedulable pods of one profile that wait for host ports. A pod does
// if a node that serves such pods has refused its ports, or if they fit on no node at all.
type Waiting struct {
	// Demand returns a pod's demand under the profile.
	Demand  func(*v1.Pod) (*allocator.Demand, *allocator.Refusal)
	refused sync.Map // pod UID -> allocator.Reason, or "" if no node that serves it refused
}

// reasons is in the order of preference, and ends with "" for none.
var reasons = append(allocator.Reasons(), "")

func isBetter(a, b allocator.Reason) bool { return slices.Index(reasons, a) < slices.Index(reasons, b) }

// Note records why nodes refused a pod that no node took. cycle is nil if Filter did not run.
func (w *Waiting) Note(pod *v1.Pod, cycle *portcache.Cycle, nodes []fwk.NodeInfo, statusOf func(node string) *fwk.Status) {
	var best allocator.Reason
	for _, info := range nodes {
		var refusal *allocator.Refusal
		if status := statusOf(info.Node().Name); cycle != nil && status != nil && status.Plugin() == config.PluginName &&
			errors.As(status.AsError(), &refusal) && isBetter(refusal.Reason, best) && serves(info.Node(), cycle.Demand, refusal.Reason) {
			best = refusal.Reason
		}
	}
	w.refused.Store(pod.UID, best)
}

// serves is false if a refusal says only that the node is not meant for such pods. That
// is no reason to wait when the nodes that are meant for them are, say, out of CPU.
func serves(node *v1.Node, demand *allocator.Demand, reason allocator.Reason) bool {
	if reason == allocator.PoolExhausted { // also the answer of a node that has closed the pool
		return new(allocator.NewNode(nodeconfig.New(node), nil)).Fit(demand, nil) == nil
	}
	return reason != allocator.PoolNotOffered && reason != allocator.NoForwarding && reason != allocator.NoAddress
}

func (w *Waiting) report(profile string, pods podindex.Index, surveys map[string]*survey) {
	// The notes are read before the pods, so a note without a pod is outdated.
	notes := maps.Collect(w.refused.Range)
	counts, alike := map[allocator.Reason]int{}, map[string]allocator.Reason{}
	for _, pod := range pods.Unbound() {
		reason, _ := notes[pod.UID].(allocator.Reason)
		delete(notes, pod.UID)
		if pod.Spec.SchedulerName != profile || !slices.ContainsFunc(pod.Status.Conditions, isUnschedulable) {
			continue
		}
		if reason == "" {
			key := fmt.Sprintf("%s %t %q %v", pod.Namespace, pod.Spec.HostNetwork, podports.RequestAnnotations(pod), podports.Static(pod))
			if _, tried := alike[key]; !tried {
				alike[key] = w.tryAllNodes(pod, surveys)
			}
			reason = alike[key]
		}
		counts[reason]++
	}
	for uid := range notes {
		w.refused.Delete(uid)
	}
	for _, reason := range allocator.Reasons() {
		metrics.WaitingPods.WithLabelValues(profile, string(reason)).Set(float64(counts[reason]))
	}
}

func isUnschedulable(c v1.PodCondition) bool {
	return c.Type == v1.PodScheduled && c.Reason == v1.PodReasonUnschedulable
}

// tryAllNodes returns why the pod's ports fit on no node, or "" if they fit on one.
func (w *Waiting) tryAllNodes(pod *v1.Pod, surveys map[string]*survey) (best allocator.Reason) {
	demand, refusal := w.Demand(pod)
	if refusal != nil {
		return refusal.Reason
	}
	for _, node := range surveys {
		if refusal = node.Fit(demand, nil); refusal == nil {
			return ""
		} else if isBetter(refusal.Reason, best) {
			best = refusal.Reason
		}
	}
	return best
}
