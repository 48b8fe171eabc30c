// Package claims owns what a HostPortClaim means to placement, for the scheduler and the kubectl plugin alike.
//
// A claim only ever makes ports look taken. Bound pods remain the proof of who holds
// a port, so a claim that is late, stale or missing cannot give one twice.
package claims

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Claim is the part of a HostPortClaim that placement reads. It is never changed.
type Claim struct {
	// NamespacedName is the claim's, and so its pod's.
	types.NamespacedName
	Node  string
	Ports []podports.Assigned
	TTL   time.Duration
	// AwaySince is zero unless the controller has seen the pod go.
	AwaySince time.Time
}

// Read returns nil for an object that is being deleted, which keeps nothing.
func Read(object *v1alpha1.HostPortClaim) *Claim {
	if object == nil || object.DeletionTimestamp != nil {
		return nil
	}
	c := &Claim{NamespacedName: types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, Node: object.Spec.Node, TTL: object.Spec.TTL.Duration}
	if since := object.Status.AwaySince; since != nil {
		c.AwaySince = since.Time
	}
	for _, port := range object.Spec.Ports {
		a := podports.Assigned{Name: port.Name, Pool: port.Pool, Port: int(port.Port), Count: int(port.Count), Keep: true}
		for _, name := range port.Protocols {
			a.Protocols |= podports.ProtocolOf(name)
		}
		c.Ports = append(c.Ports, a)
	}
	return c
}

// Kept returns the ports that the claim keeps. A nil claim keeps none.
func (c *Claim) Kept() []podports.Assigned {
	if c == nil {
		return nil
	}
	return c.Ports
}

// Wanted reports whether any of the requests has the option keep.
func Wanted(requests []podports.Request) bool {
	return slices.ContainsFunc(requests, func(r podports.Request) bool { return r.Keep })
}

// IsUsedBy reports whether the pod of the claim's name is on its node, and still asks to keep ports.
func (c *Claim) IsUsedBy(pod *v1.Pod) bool {
	requests, _ := podports.Requests(pod) // a pod with a bad request keeps nothing
	return pod.Spec.NodeName == c.Node && Wanted(requests)
}

// Off is the refusal of a pod that wants a claim, on a cluster that has none.
var Off = &allocator.Refusal{
	Reason:  allocator.NoClaims,
	Message: "the option keep needs claims, which are off: set the chart's claims.enabled and controller.enabled, or drop keep",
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

// Blame returns the refusal with the name of a claim that is in the way. Call it when the demand
// fits beside the node's pods alone. away has the node's claims whose pods are not there.
func Blame(refusal *allocator.Refusal, demand *allocator.Demand, away []*Claim) *allocator.Refusal {
	inTheWay := func(kept podports.Assigned) bool {
		if refusal.Reason == allocator.PortInUse {
			return kept.Holding().Overlaps(refusal.Port)
		}
		return kept.Pool == refusal.Pool && slices.ContainsFunc(demand.Requests, func(r podports.Request) bool {
			return r.Pool == kept.Pool && r.Protocols&kept.Protocols != 0
		})
	}
	for _, c := range away {
		if i := slices.IndexFunc(c.Ports, inTheWay); i >= 0 {
			named := *refusal
			named.Message += fmt.Sprintf(" (HostPortClaim %s keeps %s)", c.NamespacedName, c.Ports[i].Holding())
			return &named
		}
	}
	return refusal
}
