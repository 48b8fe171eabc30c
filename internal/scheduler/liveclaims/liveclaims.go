// Package liveclaims owns the scheduler's copy of the HostPortClaim objects.
//
// The CRD is the switch: where it is missing, or the scheduler may not read it, claims
// are off. The configuration has no key for that, so it also suits an earlier release.
package liveclaims

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// period is the time between two attempts to list the claims, and between two searches for expired ones.
const period = 2 * time.Second

// Follow keeps the store up to date until ctx ends. It starts with the factory's
// informers, and so only in the leader. The scheduler does not wait for it, because
// without the CRD it would never bind a pod.
func (s *Store) Follow(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory) error {
	claimClient, err := client.NewClaims(config)
	if err != nil {
		return err
	}
	s.expectFirstRead()
	all, pods := claimClient(v1.NamespaceAll), factory.Core().V1().Pods()
	started, podsSynced, podLister := factory.Core().V1().Namespaces().Informer().HasSynced, pods.Informer().HasSynced, pods.Lister()
	reflector := cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.ResourceVersion = "" // the latest, and not what a lagging API server has cached
			return all.List(ctx, options)
		},
		WatchFuncWithContext: all.Watch,
	}, &v1alpha1.HostPortClaim{}, reflectorStore{s}, 0)

	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), started) {
			return
		}
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := reflector.ListAndWatchWithContext(ctx); err != nil {
				klog.FromContext(ctx).V(4).Info("Could not list the claims", "err", err)
				s.failed(err, apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
			}
		}, period)
	}()
	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), podsSynced) {
			return
		}
		wait.Until(func() {
			s.expire(func(c *claims.Claim) bool {
				pod, err := podLister.Pods(c.Namespace).Get(c.Name)
				return err == nil && c.IsUsedBy(pod)
			})
		}, period, ctx.Done())
	}()
	return nil
}

// reflectorStore passes a reflector's changes to a Store.
type reflectorStore struct{ *Store }

func (r reflectorStore) Add(object any) error { return r.Update(object) }

func (r reflectorStore) Update(object any) error {
	r.put(object.(*v1alpha1.HostPortClaim))
	return nil
}

func (r reflectorStore) Delete(object any) error {
	r.remove(nameOf(object.(*v1alpha1.HostPortClaim)))
	return nil
}

func (r reflectorStore) Replace(items []any, _ string) error {
	objects := make([]*v1alpha1.HostPortClaim, len(items))
	for i, item := range items {
		objects[i] = item.(*v1alpha1.HostPortClaim)
	}
	r.replace(objects)
	return nil
}

func (reflectorStore) Resync() error { return errors.ErrUnsupported }
