package cluster

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Claimed marks a port that a HostPortClaim keeps for a pod that is away.
const Claimed podports.Source = "claimed"

// AddClaims adds a stand-in for each pod that is away and has a claim. It reports whether the cluster is
// known to have claims off. A claim has no labels, so a query with a selector gets none.
func (p *Pods) AddClaims(ctx context.Context) (off bool, err error) {
	if p.query.Selector != "" {
		return false, nil
	}
	var objects []*v1alpha1.HostPortClaim
	_, err = each(ctx, p.reader, "claims", p.reader.claims(p.query.Namespace).List, metav1.ListOptions{}, func(object *v1alpha1.HostPortClaim) {
		objects = append(objects, object)
	})
	if apierrors.IsForbidden(err) {
		p.reader.console.Warnf("you may not list HostPortClaims, so ports that are kept for absent pods are not seen")
		return false, nil
	} else if apierrors.IsNotFound(err) {
		return true, nil
	} else if err != nil || len(objects) == 0 {
		return false, err
	}
	bound := sets.New[types.NamespacedName]()
	for _, pod := range p.Items {
		if pod.Node != "" {
			bound.Insert(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	for _, object := range objects {
		c := claims.Read(object)
		if c == nil || bound.Has(c.NamespacedName) || !c.AwaySince.IsZero() && time.Since(c.AwaySince) > c.TTL ||
			p.query.Node != "" && p.query.Node != c.Node || len(p.query.Names) > 0 && !slices.Contains(p.query.Names, c.Name) {
			continue
		}
		away := &Pod{Namespace: c.Namespace, Name: c.Name, Node: c.Node, UID: object.UID, Phase: Away, HostNetwork: true}
		for _, a := range c.Ports {
			away.Ports = append(away.Ports, Port{Holding: a.Holding(), Name: a.Name, Pool: a.Pool, Source: Claimed, Keep: true})
		}
		p.Items[away.UID] = away
	}
	return false, nil
}
