// Package claims owns what a HostPortClaim says, when it is in force, and what it means to
// placement. The scheduler, the controller and the kubectl plugin all ask here.
//
// A claim only ever makes ports look taken. Bound pods remain the proof of who holds
// a port, so a claim that is late, stale or missing cannot give one twice.
package claims

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Terms are the times that a claim runs by.
type Terms struct {
	// TTL is how long the claim lasts once its pod is away.
	TTL time.Duration
	// NodeWait is how long the pod waits for the claim's node before it takes another.
	NodeWait time.Duration
}

// DefaultTerms apply until the controller has written those that it was given.
var DefaultTerms = Terms{TTL: time.Hour, NodeWait: 10 * time.Minute}

// Claim is a parsed HostPortClaim. It is never changed.
type Claim struct {
	// NamespacedName is the claim's, and so its pod's.
	types.NamespacedName
	Terms
	Node  string
	Ports []podports.Assigned
	// AwaySince is zero unless the controller has seen the pod go.
	AwaySince time.Time
	// Owners has the pod's controller, with which the garbage collector deletes the claim.
	Owners []metav1.OwnerReference
}

// NameOf returns the name of a pod's claim.
func NameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// For returns the claim that a bound pod should have, or nil if it surely or possibly keeps no port.
func For(pod *v1.Pod, terms Terms) *Claim {
	// Nearly all pods are spared the parsing.
	if !strings.Contains(pod.Annotations[podports.RecordKey], `"keep"`) {
		return nil
	}
	answers, _ := podports.Answers(pod) // a record that cannot be trusted gives none
	c := &Claim{NamespacedName: NameOf(pod), Terms: terms, Node: pod.Spec.NodeName}
	for _, a := range answers {
		if a.Keep {
			c.Ports = append(c.Ports, podports.Assigned{Name: a.Name, Pool: a.Pool, Protocols: a.Protocols, Port: a.Port, Count: a.Count, Keep: true})
		}
	}
	if len(c.Ports) == 0 {
		return nil
	}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		c.Owners = []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}}
	}
	return c
}

// Read returns nil for an object that is being deleted, which keeps nothing.
func Read(object *v1alpha1.HostPortClaim) *Claim {
	if object == nil || object.DeletionTimestamp != nil {
		return nil
	}
	c := &Claim{NamespacedName: NameOf(object), Terms: DefaultTerms, Node: object.Spec.Node, Owners: object.OwnerReferences}
	c.TTL = object.Spec.TTL.Duration
	if wait := object.Spec.NodeWait; wait != nil {
		c.NodeWait = wait.Duration
	}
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

// WriteTo makes an object say what c says.
func (c *Claim) WriteTo(object *v1alpha1.HostPortClaim) {
	object.Namespace, object.Name, object.OwnerReferences = c.Namespace, c.Name, c.Owners
	object.Spec = v1alpha1.ClaimSpec{Node: c.Node, TTL: metav1.Duration{Duration: c.TTL}, NodeWait: &metav1.Duration{Duration: c.NodeWait}}
	var text []string
	for _, a := range c.Ports {
		object.Spec.Ports = append(object.Spec.Ports, v1alpha1.ClaimedPort{Name: a.Name, Pool: a.Pool, Protocols: a.Protocols.Names(), Port: int32(a.Port), Count: int32(a.Count)})
		text = append(text, a.String())
	}
	object.Status = v1alpha1.ClaimStatus{Ports: strings.Join(text, ",")}
	if !c.AwaySince.IsZero() {
		object.Status.AwaySince = new(metav1.NewTime(c.AwaySince).Rfc3339Copy())
	}
}

// KeepsSame reports whether two claims keep the same ports on the same node. Either may be nil.
func (c *Claim) KeepsSame(other *Claim) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.Node == other.Node && slices.Equal(c.Ports, other.Ports)
}

// Kept returns the ports that the claim keeps. A nil claim keeps none.
func (c *Claim) Kept() []podports.Assigned {
	if c == nil {
		return nil
	}
	return c.Ports
}

// Wanted returns how many ports the requests ask to keep.
func Wanted(requests []podports.Request) (ports int) {
	for _, r := range requests {
		if r.Keep {
			ports += r.Count
		}
	}
	return ports
}
