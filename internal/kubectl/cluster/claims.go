package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Claimed marks a port that a HostPortClaim keeps for a pod that is away.
const Claimed podports.Source = "claimed"

// Claim is a claim that is in force for a pod that is away or has no node.
type Claim struct {
	*claims.Claim
	// WaitLeft is how much longer that pod would wait for the claim's node.
	WaitLeft time.Duration
}

// PodsAndClaims is Pods, with a stand-in for each pod that is away and has a claim.
// A claim has no labels, so a query with a selector gets none.
func (r *Reader) PodsAndClaims(ctx context.Context, q Query) (*Pods, error) {
	p := r.newPods(q)
	if q.Selector != "" {
		return p, p.read(ctx)
	}
	// The claims come first, because each is judged by its whole pod, and only summaries of those are kept.
	unjudged, err := p.readClaims(ctx)
	if err != nil {
		return nil, err
	}
	var away []*Pod
	judge := func(name types.NamespacedName, pod *v1.Pod) {
		if standIn := r.standIn(unjudged[name], pod); standIn != nil {
			away = append(away, standIn)
		}
		delete(unjudged, name)
	}
	p.observe = func(pod *v1.Pod) { judge(claims.NameOf(pod), pod) }
	if err := p.read(ctx); err != nil {
		return nil, err
	}
	for name := range unjudged {
		if p.Partial && name.Namespace != q.Namespace {
			continue // its pod may well be there
		}
		var pod *v1.Pod
		if q.Node != "" { // the pod may be waiting, or on another node
			if pod, err = r.findPod(ctx, name); err != nil {
				return nil, err
			}
		}
		judge(name, pod)
	}
	for _, standIn := range away {
		p.Items[standIn.UID] = standIn
	}
	return p, nil
}

// readClaims returns the claims that the query selects, and notes what it could not see.
func (p *Pods) readClaims(ctx context.Context) (map[types.NamespacedName]*claims.Claim, error) {
	q, found := p.query, map[types.NamespacedName]*claims.Claim{}
	list := func(namespace string) error {
		_, err := each(ctx, p.reader, "claims", p.reader.ours.Claims(namespace).List, metav1.ListOptions{}, func(object *v1alpha1.HostPortClaim) {
			if c := claims.Read(object); c != nil && (q.Node == "" || q.Node == c.Node) && (len(q.Names) == 0 || slices.Contains(q.Names, c.Name)) {
				found[c.NamespacedName] = c
			}
		})
		return err
	}
	err := list(q.scope())
	if p.ClaimsUnseen = apierrors.IsForbidden(err); p.ClaimsUnseen && q.AllNamespaces {
		if err = list(q.Namespace); err == nil {
			p.reader.console.Warnf("you may not list HostPortClaims in all namespaces, so ports that are kept for absent pods outside namespace %q are not seen", q.Namespace)
		}
	}
	switch {
	case apierrors.IsForbidden(err):
		p.reader.console.Warnf("you may not list HostPortClaims, so ports that are kept for absent pods are not seen")
	case apierrors.IsNotFound(err):
		p.ClaimsOff, p.ClaimsUnseen = true, false
	case err != nil:
		return nil, err
	}
	return found, nil
}

// findPod returns nil if there is no such pod, or the user may not read it.
func (r *Reader) findPod(ctx context.Context, name types.NamespacedName) (*v1.Pod, error) {
	pod, err := r.core.Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return pod, err
}

// standIn takes a claim and the pod of its name, of which either may be nil. It returns nil
// if the claim is not in force, or the pod is bound and holds what it is to keep itself.
func (r *Reader) standIn(c *claims.Claim, pod *v1.Pod) *Pod {
	now := r.clock.Now()
	if c == nil || !c.InForce(pod, time.Time{}, now) {
		return nil
	}
	claim := &Claim{Claim: c, WaitLeft: c.NodeWait}
	if pod != nil && !podports.Finished(pod) {
		if claims.For(pod, c.Terms) != nil {
			return nil
		}
		claim.WaitLeft = c.WaitLeft(pod, now)
	}
	away := &Pod{Namespace: c.Namespace, Name: c.Name, Node: c.Node, UID: types.UID(fmt.Sprint("claim/", c.NamespacedName)), Phase: Away, HostNetwork: true, Claim: claim}
	for _, a := range c.Ports {
		away.Ports = append(away.Ports, Port{Holding: a.Holding(), Name: a.Name, Pool: a.Pool, Source: Claimed, Keep: true})
	}
	return away
}
