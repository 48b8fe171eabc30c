// Package claims owns the HostPortClaim objects: it writes one after each bind of a pod that has
// the option keep, notes when that pod goes, and deletes the claim when its time is up.
package claims

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const workers = 8

// Options are the loop's dependencies and settings.
type Options struct {
	Client  func(namespace string) *client.Claims
	Pods    view.Cache[view.Pod]
	Events  record.EventRecorder
	Metrics loop.Metrics
	// TTL is how long a claim lasts once its pod is away.
	TTL time.Duration
	// MaxAwayPorts is the most ports that one namespace's claims keep for pods that are away.
	MaxAwayPorts int
}

// Controller keeps the claims up to date.
type Controller struct {
	Options
	claims     view.Cache[v1alpha1.HostPortClaim]
	names      *loop.Loop[types.NamespacedName]
	namespaces *loop.Loop[string]
	dropped    prometheus.Counter
	// claimed has the UIDs of the cached pods that have had a claim.
	claimed sync.Map
}

// New returns a controller that has not started.
func New(o Options) *Controller {
	c := &Controller{Options: o}
	c.names, c.namespaces = loop.New("claims", o.Metrics, c.sync), loop.New("claim_limit", o.Metrics, c.enforceLimit)
	all := o.Client(metav1.NamespaceAll)
	c.claims = view.NewCache(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, func(claim *v1alpha1.HostPortClaim) *v1alpha1.HostPortClaim {
		claim.ManagedFields = nil
		return claim
	}, nil)
	c.claims.OnError(o.Metrics.CacheFailed)
	c.dropped = o.Metrics.Counter("claims_dropped_total", "Claims that were deleted early, because their namespace was over its limit.", nil)
	for state, away := range map[string]bool{"in_use": false, "away": true} {
		o.Metrics.Gauge("claims", "HostPortClaims, by whether their pods are bound.", prometheus.Labels{"state": state}, func() int {
			return len(slices.DeleteFunc(c.claims.List(), func(claim *v1alpha1.HostPortClaim) bool { return (claim.Status.AwaySince != nil) != away }))
		})
	}
	return c
}

// Synced reports whether the caches have been filled.
func (c *Controller) Synced() bool { return c.claims.HasSynced() && c.Pods.HasSynced() }

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { c.claims.Run(ctx) })
	if !view.Await(ctx, c.Synced) {
		return
	}
	c.claims.OnChange(func(before, after *v1alpha1.HostPortClaim) {
		if after == nil {
			after = before
		} else if after.Status.AwaySince != nil {
			c.namespaces.Add(after.Namespace)
		}
		c.names.Add(types.NamespacedName{Namespace: after.Namespace, Name: after.Name})
	})
	c.Pods.OnChange(func(before, after *view.Pod) {
		if before != nil && (after == nil || after.UID != before.UID) {
			c.claimed.Delete(before.UID)
		}
		if after == nil {
			after = before
		}
		if len(after.Kept) > 0 || c.claims.Get(after.Namespace, after.Name) != nil {
			c.names.Add(types.NamespacedName{Namespace: after.Namespace, Name: after.Name})
		}
	})
	group.Go(func() { c.namespaces.Run(ctx, 1) })
	c.names.Run(ctx, workers)
}

func (c *Controller) sync(ctx context.Context, name types.NamespacedName) error {
	pod, claim := c.Pods.Get(name.Namespace, name.Name), c.claims.Get(name.Namespace, name.Name)
	switch {
	case pod != nil && len(pod.Kept) > 0:
		return c.record(ctx, pod, claim)
	case claim == nil || claim.DeletionTimestamp != nil:
		return nil
	case pod != nil && pod.Node != "":
		return c.remove(ctx, claim) // the name has passed to a pod that does not ask to keep anything
	}
	updated := claim.DeepCopy()
	if updated.Spec.TTL.Duration = c.TTL; claim.Status.AwaySince == nil {
		updated.Status.AwaySince = new(metav1.Now())
	}
	// The time is stored in whole seconds, rounded down.
	left := time.Until(updated.Status.AwaySince.Truncate(time.Second).Add(time.Second + c.TTL))
	if left <= 0 {
		return c.remove(ctx, claim)
	}
	c.names.AddAfter(name, left)
	return c.update(ctx, claim, updated)
}

// record makes the claim say what the bound pod holds.
func (c *Controller) record(ctx context.Context, pod *view.Pod, claim *v1alpha1.HostPortClaim) error {
	wanted := &v1alpha1.HostPortClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if claim != nil {
		wanted.TypeMeta, wanted.ObjectMeta = claim.TypeMeta, *claim.ObjectMeta.DeepCopy()
	}
	// The garbage collector then ends the claim with the pod's owner.
	wanted.OwnerReferences = pod.OwnerReferences
	wanted.Spec = v1alpha1.ClaimSpec{Node: pod.Node, TTL: metav1.Duration{Duration: c.TTL}}
	var text []string
	for _, a := range pod.Kept {
		wanted.Spec.Ports = append(wanted.Spec.Ports, v1alpha1.ClaimedPort{Name: a.Name, Pool: a.Pool, Protocols: a.Protocols.Names(), Port: int32(a.Port), Count: int32(a.Count)})
		text = append(text, a.String())
	}
	wanted.Status.Ports = strings.Join(text, ",")
	if claim != nil {
		c.claimed.Store(pod.UID, struct{}{})
		return c.update(ctx, claim, wanted)
	}
	// The claim of a terminating pod was deleted with its owner, or by a user who wants the pod to move.
	if _, had := c.claimed.Load(pod.UID); had && pod.DeletionTimestamp != nil {
		return nil
	}
	_, err := c.Client(pod.Namespace).Create(ctx, wanted, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

func (c *Controller) update(ctx context.Context, claim, wanted *v1alpha1.HostPortClaim) (err error) {
	if !equality.Semantic.DeepEqual(claim, wanted) {
		_, err = c.Client(claim.Namespace).Update(ctx, wanted, metav1.UpdateOptions{})
	}
	return err
}

func (c *Controller) remove(ctx context.Context, claim *v1alpha1.HostPortClaim) error {
	err := c.Client(claim.Namespace).Delete(ctx, claim.Name, *metav1.NewRVDeletionPrecondition(claim.ResourceVersion))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
