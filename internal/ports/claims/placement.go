package claims

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file owns what claims mean to the choice of a node.

// Off is the refusal of a pod that wants a claim, on a cluster that has none.
var Off = &allocator.Refusal{
	Reason:  allocator.NoClaims,
	Message: "the option keep needs claims, which are off: set the chart's claims.enabled, or drop keep",
}

// Demand returns what a pod needs from a node. It is allocator.NewDemand on a cluster whose claims may be off.
func Demand(pod *v1.Pod, rules allocator.Rules, off bool) (*allocator.Demand, *allocator.Refusal) {
	demand, refusal := allocator.NewDemand(pod, rules)
	if refusal == nil && off && Wanted(demand.Requests) > 0 {
		return nil, Off
	}
	return demand, refusal
}

// Holdings returns the ports that the claims keep from a pod. Its own claim keeps none from it.
func Holdings(claims []*Claim, pod types.NamespacedName) (holdings []podports.Holding) {
	for _, c := range claims {
		if c.NamespacedName != pod {
			holdings = append(holdings, podports.ToHoldings(c.Ports)...)
		}
	}
	return holdings
}

// NodeOf returns a node on which the ports of these bound pods and claims are taken.
func NodeOf(config *nodeconfig.Config, pods []*v1.Pod, claims []*Claim) allocator.Node {
	taken := Holdings(claims, types.NamespacedName{})
	for _, pod := range pods {
		held, _ := podports.Holdings(pod) // a pod with a damaged record still holds ports
		taken = append(taken, held...)
	}
	return allocator.NewNode(config, taken)
}

// Blame returns words to add to a refusal if one of the claims is in the way, and otherwise "". away has
// the node's claims whose pods are not there. It names a claim only to a pod in the claim's own namespace.
func Blame(refusal *allocator.Refusal, demand *allocator.Demand, namespace string, away []*Claim) (words string) {
	inTheWay := func(kept podports.Assigned) bool {
		if refusal.Reason == allocator.PortInUse {
			return kept.Holding().Overlaps(refusal.Port)
		}
		return kept.Pool == refusal.Pool && slices.ContainsFunc(demand.Requests, func(r podports.Request) bool {
			return r.Pool == kept.Pool && r.Protocols&kept.Protocols != 0
		})
	}
	for _, c := range away {
		if i := slices.IndexFunc(c.Ports, inTheWay); i >= 0 && c.Namespace == namespace {
			return fmt.Sprintf("HostPortClaim %s keeps %s", c.NamespacedName, c.Ports[i].Holding())
		} else if i >= 0 {
			words = "a HostPortClaim in another namespace keeps ports for a pod that is away"
		}
	}
	return words
}

// deletionTaints are those that Cluster Autoscaler and Karpenter put on a node which they are removing.
var deletionTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}

// IsLeaving reports whether a node is gone, which nil stands for, or is on its way out of the cluster.
func IsLeaving(node *v1.Node) bool {
	return node == nil || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return slices.Contains(deletionTaints, t.Key) })
}

// WhyMove returns why a pod need not wait for home, its claim's node, or "" if it must.
func WhyMove(pod *v1.Pod, home *v1.Node) string {
	switch {
	case home == nil:
		return "the node is gone"
	case IsLeaving(home):
		return "the node is being removed"
	}
	// A selector that does not parse matches nothing, here as in the scheduler.
	if allowed, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(home); !allowed {
		return "the pod's nodeSelector or affinity rules the node out"
	}
	return ""
}

// WaitLeft returns how much longer the pod waits for the claim's node. The wait is counted from when
// the scheduler first refused the pod, which the pod's status says, so a new leader does not start it again.
func (c *Claim) WaitLeft(pod *v1.Pod, now time.Time) time.Duration {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse && condition.Reason != v1.PodReasonSchedulingGated {
			return condition.LastTransitionTime.Add(c.NodeWait).Sub(now)
		}
	}
	return c.NodeWait
}

// Elsewhere returns the refusal of every other node, for a pod that waits for the claim's.
func (c *Claim) Elsewhere() *allocator.Refusal {
	return &allocator.Refusal{
		Reason:  allocator.AwaitsNode,
		Message: fmt.Sprintf("node(s) are not %s, the node of the pod's HostPortClaim, for which it waits up to %s", c.Node, c.NodeWait),
	}
}
