// Package livepools owns the scheduler's side of HostPortPool objects: watching
// them, and writing their status and their summary.
//
// Pools decide who may have which ports, so their loss must open nothing. While
// they cannot be read no pool serves, and only pods with requests wait.
package livepools

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// retryPeriod is the least time between two lists of the pools.
const retryPeriod = 2 * time.Second

// Source follows the cluster's HostPortPool objects.
type Source struct {
	*state
	client    *client.Pools
	summaries *client.Summaries
	crd       *crdReader
	// unsummarized has a value if the pools have changed since KeepSummary last read them.
	unsummarized chan struct{}
}

// New returns a source that starts with the factory's informers, and so only in
// the leader. New itself makes no request. changed is called after Table has changed.
//
// The source is not one of those informers, because the scheduler binds no pod
// until all of them have synced, which without the CRD would be never.
func New(ctx context.Context, config *rest.Config, factory informers.SharedInformerFactory, nodePorts portset.Set, changed func(before, after *pools.Table)) (*Source, error) {
	config = rest.AddUserAgent(rest.CopyConfig(config), "pools")
	poolClient, poolErr := client.NewPools(config)
	summaries, summaryErr := client.NewSummaries(config)
	crd, crdErr := newCRDReader(config)
	if err := errors.Join(poolErr, summaryErr, crdErr); err != nil {
		return nil, err
	}
	s := &Source{client: poolClient, summaries: summaries, crd: crd, unsummarized: make(chan struct{}, 1)}
	s.state = newState(klog.FromContext(ctx), nodePorts, func(before, after *pools.Table) {
		select {
		case s.unsummarized <- struct{}{}:
		default:
		}
		changed(before, after)
	})
	started := factory.Core().V1().Namespaces().Informer().HasSynced
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), started) {
			wait.NonSlidingUntilWithContext(ctx, s.listAndWatch, retryPeriod)
		}
	}()
	return s, nil
}

// listAndWatch passes the objects to the state at each change, until something fails.
func (s *Source) listAndWatch(parent context.Context) {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)

	listed := false
	store := cache.NewUndeltaStore(func(items []any) {
		objects := make([]*v1alpha1.HostPortPool, len(items))
		for i, item := range items {
			objects[i] = item.(*v1alpha1.HostPortPool)
		}
		// The API server deletes a CRD's objects one by one before the CRD goes. Believing
		// such a list would open the built-in pool, or one that a deleted pool overlapped.
		if deleted := s.anyDeleted(objects); deleted || !listed {
			uid, err := s.crd.check(ctx, deleted)
			if err != nil {
				fail(err)
				return
			}
			s.sawCRD(uid)
		}
		if listed = true; ctx.Err() == nil {
			s.read(objects)
		}
	}, cache.MetaNamespaceKeyFunc)

	err := cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.ResourceVersion = "" // the latest, and not what a lagging API server has cached
			list, err := s.client.List(ctx, options)
			if err != nil {
				fail(err)
			}
			return list, err
		},
		WatchFuncWithContext: s.client.Watch,
	}, &v1alpha1.HostPortPool{}, store, 0).ListAndWatchWithContext(ctx)

	switch cause := context.Cause(ctx); {
	case parent.Err() != nil:
	case cause == nil:
		// Only the watch has failed. The next list shows whether anything is wrong.
		klog.FromContext(ctx).V(4).Info("The watch of the pools has ended", "err", err)
	case apierrors.IsNotFound(cause):
		s.failed(pools.ErrNoCRD)
	default:
		s.failed(cause)
	}
}

// WriteStatus replaces the status of a pool.
func (s *Source) WriteStatus(ctx context.Context, name string, status v1alpha1.PoolStatus) error {
	patch, err := json.Marshal(map[string]v1alpha1.PoolStatus{"status": status})
	if err != nil {
		return err
	}
	_, err = s.client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
