package portcache

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/allocator"
)

// This file keeps a pod from preempting when it will probably get a node without that.

// awaitedNode is a node that a pod is nominated for, and its refusal.
type awaitedNode struct {
	name    string
	refusal *allocator.Refusal
}

// AwaitIfNominated takes a node that has refused the pod only for lingering ports, and that node's nominees. kube-scheduler waits for
// a victim that is terminating. But one with no grace period is gone at once, and the pod would evict others until its ports are free.
func (c *Cache) AwaitIfNominated(cycle *Cycle, pod *v1.Pod, info fwk.NodeInfo, refusal *allocator.Refusal, nominees []fwk.PodInfo) {
	// Preemption takes each refusal that follows to mean one more victim, so its own trials must not count.
	if !c.lacksPods(info) && slices.ContainsFunc(nominees, func(nominee fwk.PodInfo) bool { return nominee.GetPod().UID == pod.UID }) {
		cycle.awaited.Store(&awaitedNode{info.Node().Name, refusal})
	}
}

// Awaited returns the node that AwaitIfNominated has noted, or "". c may be nil.
func (c *Cycle) Awaited() string {
	if c == nil || c.awaited.Load() == nil {
		return ""
	}
	return c.awaited.Load().name
}

// unlessNeedless turns a fit into a refusal if it rests on evictions, and the pod awaits a node or may yet fit on one that is undecided.
func (c *Cache) unlessNeedless(cycle *Cycle, info fwk.NodeInfo, refusal *allocator.Refusal) *allocator.Refusal {
	if refusal != nil || !c.lacksPods(info) {
		return refusal
	}
	if awaited := cycle.awaited.Load(); awaited != nil {
		return awaited.refusal
	}
	if !cycle.Search.MayEvict() {
		return allocator.Undecided
	}
	return nil
}

// lacksPods tells preemption's copy of a NodeInfo from the snapshot's own, and from a copy that only has nominees appended.
func (c *Cache) lacksPods(info fwk.NodeInfo) bool {
	own, err := c.sources.NodeInfo(info.Node().Name)
	if err != nil {
		return true
	}
	all, left := own.GetPods(), info.GetPods()
	return len(left) < len(all) || !slices.EqualFunc(all, left[:len(all)], func(a, b fwk.PodInfo) bool { return a.GetPod() == b.GetPod() })
}
