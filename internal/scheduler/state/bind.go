package state

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// This file has what happens just before and after a bind.

// BeforeBind returns once nothing but the pod will have its ports, or be sent traffic for them.
func (s *State) BeforeBind(ctx context.Context, pod *v1.Pod, cycle *portcache.Cycle) error {
	// This can wait, so it comes first.
	if err := s.Endpoints.Clear(ctx, cycle.Node, cycle.Holdings(pod)); err != nil {
		return err
	}
	for _, port := range podports.ToHoldings(cycle.Ports) {
		if s.isContested(port, cycle) {
			return fmt.Errorf("a pod of another scheduler has declared host port %s since it was reserved", port)
		}
	}
	return nil
}

// isContested reports whether another scheduler's pod has the port on the cycle's node, or may get it. Admission
// cannot keep such a pod away from a reservation, and that can last minutes, as while a volume is made.
func (s *State) isContested(port podports.Holding, cycle *portcache.Cycle) bool {
	if !slices.ContainsFunc(s.foreign.Avoided(), port.Overlaps) {
		return false
	}
	// Admission keeps such a pod off the node of a claim.
	isKept := cycle.Claim != nil && cycle.Claim.Node == cycle.Node && slices.ContainsFunc(podports.ToHoldings(cycle.Claim.Ports), port.Overlaps)
	return !isKept && !cycle.Demand.NeedsForGroup(port) && slices.ContainsFunc(s.foreign.Withheld(), port.Overlaps) ||
		slices.ContainsFunc(s.pods.OnNode(cycle.Node), func(other *v1.Pod) bool {
			return !podports.HasRequests(other) && slices.ContainsFunc(podports.Static(other), port.Overlaps)
		})
}

// Binding takes a bind that is about to be sent. Call settle with its outcome.
func (s *State) Binding(pod *v1.Pod, cycle *portcache.Cycle, annotations map[string]string) (settle func(bound bool)) {
	if claims.Wanted(cycle.Demand.Requests) == 0 {
		return func(bool) {}
	}
	bound := *pod
	bound.Spec.NodeName, bound.Annotations = cycle.Node, maps.Clone(pod.Annotations)
	maps.Copy(bound.Annotations, annotations)
	return s.Claims.Binding(&bound)
}

// RolledBack wakes the pods that can use the ports of a bind that has failed.
func (s *State) RolledBack(pod *v1.Pod, ports []podports.Assigned) {
	// One failure does not show that the claim's node cannot take the pod. More do, as when it cannot make the pod's volume.
	if live := s.pods.Get(claims.NameOf(pod)); live != nil && live.UID == pod.UID && s.Claims.Of(claims.NameOf(pod)) != nil {
		if _, again := s.rolledBack.LoadOrStore(pod.UID, struct{}{}); !again {
			s.triedHome.Delete(pod.UID)
		}
	}
	s.wake(s.Wakeup.RolledBack(pod, ports))
}
