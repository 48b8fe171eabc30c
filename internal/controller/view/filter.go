package view

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Filter keeps out of the cache the pods that have finished or do not matter. No selector can
// pick out the latter, so they are dropped from each page and each event before the informer sees them.
type Filter struct {
	claims   atomic.Pointer[cache.Store]
	podIndex atomic.Pointer[cache.Indexer]
	// passed has the name of each pod that the informer has been given, and not told to delete.
	passed sync.Map
}

// NewInformer is for the cache's option of that name.
func (f *Filter) NewInformer(source cache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	if _, isPod := kind.(*v1.Pod); isPod {
		source = f.pods(cache.ToListerWatcherWithContext(source))
	}
	informer := cache.NewSharedIndexInformer(source, kind, resync, indexers)
	switch kind.(type) {
	case *v1alpha1.HostPortClaim:
		f.claims.Store(new(informer.GetStore()))
	case *v1.Pod:
		utilruntime.Must(informer.AddIndexers(cache.Indexers{byHolder: nodeOfHolder}))
		f.podIndex.Store(new(informer.GetIndexer()))
		return halfIndexed{informer, false}
	case *discoveryv1.EndpointSlice:
		return halfIndexed{informer, true}
	}
	return informer
}

// halfIndexed halves the indexes, which would take a third of the cache. controller-runtime enters each value once for the
// object's namespace, and once for all namespaces. Pods are looked up by an index only in all, and slices only in one.
type halfIndexed struct {
	cache.SharedIndexInformer
	inNamespace bool
}

func (h halfIndexed) AddIndexers(indexers cache.Indexers) error {
	halved := cache.Indexers{}
	for name, index := range indexers {
		halved[name] = func(object any) ([]string, error) {
			keys, err := index(object)
			prefix := object.(metav1.Object).GetNamespace() + "/"
			return slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, prefix) != h.inNamespace }), err
		}
	}
	return h.SharedIndexInformer.AddIndexers(halved)
}

func (f *Filter) matters(pod *v1.Pod) bool {
	return podports.HasPorts(pod) || resources.Requested(pod) != nil || IsAgent(pod) || IsWiper(pod) || f.isClaimed(pod) || len(admission.Mistakes(pod)) > 0
}

// isClaimed finds a pod that has come back with no requests, and so ends its claim.
func (f *Filter) isClaimed(pod *v1.Pod) (claimed bool) {
	if claims := f.claims.Load(); claims != nil {
		_, claimed, _ = (*claims).Get(pod) // a store in memory cannot fail
	}
	return claimed
}

func (f *Filter) pods(source cache.ListerWatcherWithContext) cache.ListerWatcher {
	const unfinished = "status.phase!=" + string(v1.PodSucceeded) + ",status.phase!=" + string(v1.PodFailed)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The API server sends a list at version "0" whole, whatever its limit.
			options.FieldSelector, options.ResourceVersion, options.Limit = unfinished, "", 500
			list, err := source.ListWithContext(ctx, options)
			if options.Continue != "" && apierrors.IsResourceExpired(err) {
				// Told so, the informer would ask again without a limit, and take that one page for all the pods.
				return nil, errors.New("the list of pods expired before its last page, and has to start again")
			} else if err != nil {
				return nil, err
			}
			if options.Continue == "" {
				f.passed.Clear()
			}
			page := list.(*v1.PodList)
			page.Items = slices.Clone(slices.DeleteFunc(page.Items, func(pod v1.Pod) bool {
				_, passes := f.dropOthers(watch.Event{Type: watch.Added, Object: &pod})
				return !passes
			}))
			return page, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = unfinished
			if options.SendInitialEvents != nil {
				f.passed.Clear()
			}
			events, err := source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(events, f.dropOthers), nil
		},
	}
}

// dropOthers drops the events of a pod that does not matter. A pod that has just ceased to matter looks deleted.
func (f *Filter) dropOthers(event watch.Event) (watch.Event, bool) {
	pod, isPod := event.Object.(*v1.Pod)
	if !isPod || event.Type == watch.Bookmark {
		return event, true
	}
	name := cache.MetaObjectToName(pod)
	if event.Type != watch.Deleted && f.matters(pod) {
		f.passed.Store(name, nil)
		return event, true
	}
	_, passed := f.passed.LoadAndDelete(name)
	return watch.Event{Type: watch.Deleted, Object: pod}, passed
}
