// Package claims owns the HostPortClaim objects: it writes one after each bind of a pod that has the option keep,
// notes when that pod goes, and deletes the claim when its time is up or its namespace keeps too much.
package claims

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const workers = 8

// Options are the loops' settings.
type Options struct {
	claims.Terms
	// MaxAwayPorts is the most ports that one namespace's claims keep for pods that are away.
	MaxAwayPorts int
}

// Add registers the loop claims, which follows each name, and the loop claim_limit, which follows each namespace.
func Add(env loop.Env, options Options) error {
	k := &keeper{Env: env, terms: options.Terms, memory: &memory{}}
	l := newLimiter(env, options.MaxAwayPorts, k.memory)
	for state, count := range map[string]*atomic.Int64{"in_use": &k.inUse, "away": &k.away} {
		env.Metrics.Gauge("claims", "HostPortClaims, by whether their pods are away.", prometheus.Labels{"state": state}, func() int { return int(count.Load()) })
	}
	return errors.Join(
		loop.Add(env, loop.Loop[client.ObjectKey]{Name: "claims", Reconcile: k.Reconcile, Workers: workers, Sources: []source.TypedSource[client.ObjectKey]{
			loop.Watch(env, &v1alpha1.HostPortClaim{}, k.claimChanged),
			loop.Watch(env, &v1.Pod{}, k.podChanged),
		}}),
		loop.Add(env, loop.Loop[string]{Name: "claim_limit", Reconcile: l.Reconcile, Workers: workers, Sources: []source.TypedSource[string]{
			loop.Watch(env, &v1alpha1.HostPortClaim{}, l.claimChanged),
			loop.Watch(env, &v1.Pod{}, l.podChanged),
		}}),
	)
}

// keeper makes each claim follow the pod of its name.
type keeper struct {
	loop.Env
	terms       claims.Terms
	memory      *memory
	inUse, away atomic.Int64 // counts of the cached claims
}

func (k *keeper) claimChanged(_ context.Context, before, after *v1alpha1.HostPortClaim, q loop.Queue[client.ObjectKey]) {
	k.count(before, -1)
	k.count(after, +1)
	q.Add(claims.NameOf(cmp.Or(after, before)))
}

func (k *keeper) count(object *v1alpha1.HostPortClaim, change int64) {
	switch {
	case object == nil:
	case object.Status.AwaySince == nil:
		k.inUse.Add(change)
	default:
		k.away.Add(change)
	}
}

// podChanged notes when the pod was last there, because it can come and go between two reconciles.
func (k *keeper) podChanged(ctx context.Context, before, after *v1.Pod, q loop.Queue[client.ObjectKey]) {
	name := claims.NameOf(cmp.Or(after, before))
	object, _ := k.get(ctx, name) // it fails until the claims are listed, and each of those is then queued
	claim := claims.Read(object)
	if claim != nil && (claim.StandingOf(before) == claims.InUse || claim.StandingOf(after) == claims.InUse) {
		k.memory.update(name, func(n *notes) { n.lastSeen = k.Clock.Now() })
	}
	if claim != nil || k.memory.of(name) != (notes{}) || after != nil && claims.For(after, k.terms) != nil {
		q.Add(name)
	}
}

// get returns nil if there is no such claim.
func (k *keeper) get(ctx context.Context, name client.ObjectKey) (*v1alpha1.HostPortClaim, error) {
	object := &v1alpha1.HostPortClaim{}
	if err := k.Client.Get(ctx, name, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Reconcile brings the claim of one name up to date.
func (k *keeper) Reconcile(ctx context.Context, name client.ObjectKey) (reconcile.Result, error) {
	object, objectErr := k.get(ctx, name)
	pod, podErr := view.Pod(ctx, k.Client, name)
	if err := errors.Join(objectErr, podErr); err != nil {
		return reconcile.Result{}, err
	}
	if object != nil && object.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	if pod != nil {
		if wanted := claims.For(pod, k.terms); wanted != nil {
			return reconcile.Result{}, k.record(ctx, pod, wanted, object)
		}
	}
	if object == nil {
		k.memory.forget(name)
		return reconcile.Result{}, nil
	}
	return k.age(ctx, object, pod)
}

// record makes the claim say what a bound pod holds.
func (k *keeper) record(ctx context.Context, pod *v1.Pod, wanted *claims.Claim, object *v1alpha1.HostPortClaim) error {
	if object != nil {
		k.memory.update(wanted.NamespacedName, func(n *notes) { n.holder = pod.UID })
		return k.update(ctx, object, wanted)
	}
	// The claim of a terminating pod was deleted with its owner, or by a user who wants the pod to move.
	if pod.DeletionTimestamp != nil && k.memory.of(wanted.NamespacedName).holder == pod.UID {
		return nil
	}
	k.memory.update(wanted.NamespacedName, func(n *notes) { n.created = k.Clock.Now() })
	object = &v1alpha1.HostPortClaim{}
	wanted.WriteTo(object)
	if err := k.Client.Create(ctx, object); !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		return err
	}
	return nil
}

// age runs or stops the clock of a claim that no bound pod renews. pod is the cached one of its name, or nil.
func (k *keeper) age(ctx context.Context, object *v1alpha1.HostPortClaim, pod *v1.Pod) (result reconcile.Result, err error) {
	claim := claims.Read(object)
	claim.Terms = k.terms
	// The scheduler can write a claim before the cache has shown its pod, so only the API server's word counts against a claim.
	if claim.StandingOf(pod) != claims.InUse {
		if pod, err = view.Pod(ctx, k.Live, claim.NamespacedName); err != nil {
			return result, err
		}
	}
	now, lastSeen := k.Clock.Now(), k.memory.of(claim.NamespacedName).lastSeen
	switch {
	case claim.StandingOf(pod) == claims.InUse:
		claim.AwaySince = time.Time{}
		// If the cache never shows this pod, it will not show its going either.
		result.RequeueAfter = time.Minute
	case claim.AwaySince.IsZero() && claim.StandingOf(pod) == claims.Away:
		claim.AwaySince = now
		result.RequeueAfter = claim.Expiry(lastSeen).Sub(now)
	case claim.InForce(pod, lastSeen, now):
		if lastSeen.After(claim.AwaySince) {
			claim.AwaySince = lastSeen.Truncate(time.Second)
		}
		result.RequeueAfter = claim.Expiry(lastSeen).Sub(now)
	default:
		return result, client.IgnoreNotFound(remove(ctx, k.Client, object))
	}
	return result, k.update(ctx, object, claim)
}

func (k *keeper) update(ctx context.Context, object *v1alpha1.HostPortClaim, wanted *claims.Claim) error {
	updated := *object
	wanted.WriteTo(&updated)
	if equality.Semantic.DeepEqual(&updated, object) {
		return nil
	}
	return k.Client.Update(ctx, updated.DeepCopy())
}

// remove fails if the claim has been renewed since it was read.
func remove(ctx context.Context, c client.Writer, object *v1alpha1.HostPortClaim) error {
	return c.Delete(ctx, object, client.Preconditions{ResourceVersion: &object.ResourceVersion})
}
