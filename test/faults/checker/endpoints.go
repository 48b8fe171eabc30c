package checker

import (
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// endpoint is one of the controller's EndpointSlices. Each has one endpoint, which leads to ports of a node.
type endpoint struct {
	pod   types.UID
	node  string
	ports []hostPort
	ready bool
	// since is the revision that created it.
	since int64
}

// PutSlice replays the creation or update of one of the controller's EndpointSlices.
func (c *Checker) PutSlice(revision int64, slice *discoveryv1.EndpointSlice) {
	key, next := slice.Namespace+"/"+slice.Name, &endpoint{since: revision}
	if old := c.endpoints[key]; old != nil {
		next.since = old.since
	}
	for _, e := range slice.Endpoints {
		if next.node, next.ready = *e.NodeName, ptr.Deref(e.Conditions.Ready, true); e.TargetRef != nil {
			next.pod = e.TargetRef.UID
		}
	}
	for _, port := range slice.Ports {
		next.ports = append(next.ports, hostPort{port: int(*port.Port), protocol: string(*port.Protocol)})
	}
	c.endpoints[key] = next
}

// DeleteSlice replays the removal of the slice namespace/name.
func (c *Checker) DeleteSlice(key string) { delete(c.endpoints, key) }

func (e *endpoint) misleadsTo(h *holder) bool {
	return e.ready && e.node == h.pod.Spec.NodeName && e.pod != h.pod.UID && h.holdsAny(e.ports)
}

// checkEndpoints compares a pod that has just been bound with the endpoints that its scheduler must have
// known. As with claims, those are the ones that were there when the leader started. Misleading has the rest.
func (c *Checker) checkEndpoints(revision int64, key string, h *holder) {
	for name, e := range c.endpoints {
		if e.since > c.leaderSince || !h.byLeader || h.isForeign() || e.node != h.pod.Spec.NodeName || len(h.ports) == 0 {
			continue
		}
		if c.BindsBesideEndpoints++; e.misleadsTo(h) {
			c.report(Misled, revision, "%s got %v on %s, where the slice %s has led to %v since revision %d", key, h.ports, e.node, name, e.ports, e.since)
		}
	}
}

// Misleading describes each ready endpoint that now leads to a port of another pod. One
// that is written just as its pod goes can do so for a moment, but must not go on doing so.
func (c *Checker) Misleading() (found []string) {
	for name, e := range c.endpoints {
		for key, h := range c.bound {
			if e.misleadsTo(h) {
				found = append(found, fmt.Sprintf("the slice %s leads to %v of %s", name, e.ports, key))
			}
		}
	}
	return found
}
