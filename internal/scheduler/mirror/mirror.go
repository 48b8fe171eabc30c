// Package mirror keeps the scheduler's copies of pools, claims and EndpointSlices.
//
// They cannot be among the scheduler's own informers. It binds no pod until all of those have
// synced, so one missing CRD or right would also stop the pods that have no host port.
package mirror

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// retryPeriod is the least time between two lists.
	retryPeriod = 2 * time.Second
	// firstListTimeout bounds how long the first list can hold up scheduling.
	firstListTimeout = 10 * time.Second
)

// Client lists and watches one resource.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Source says what to copy, and where to.
type Source[T any, L runtime.Object] struct {
	Resource schema.GroupVersionResource
	// CRD is the resource without which the cluster has none of the objects, so that no right to them is needed.
	CRD           schema.GroupVersionResource
	LabelSelector string
	Client        Client[L]
	Discovery     discovery.ServerResourcesInterface
	// Put and Remove are called for each change, one at a time.
	Put    func(*T)
	Remove func(cache.ObjectName)
	// Attempted is called after each list with its error, which is ErrNotServed if the cluster lacks CRD.
	Attempted func(error)
}

// Follow copies the objects in the background until ctx ends. It starts once started is true, which in a standby it never is.
// The result waits, the first time that it is called, for the first attempt to list them. So no pod is refused just for being early.
func (s Source[T, L]) Follow(ctx context.Context, started cache.InformerSynced) (awaitFirstList func()) {
	first := make(chan struct{})
	endFirst := sync.OnceFunc(func() { close(first) })
	store := &store[T]{put: s.Put, remove: s.Remove, names: map[cache.ObjectName]struct{}{}}
	store.listed = func() { s.Attempted(nil); endFirst() }
	reflector := cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// No version asks for the latest, and not for what a lagging API server has cached.
			options.ResourceVersion, options.LabelSelector = "", s.LabelSelector
			return s.Client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = s.LabelSelector
			return s.Client.Watch(ctx, options)
		},
	}, new(T), store, 0)
	go func() {
		if !cache.WaitForCacheSync(ctx.Done(), started) {
			return
		}
		logged := ""
		wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
			err := Explain(reflector.ListAndWatchWithContext(ctx), s.Discovery, s.CRD)
			if err == nil || ctx.Err() != nil {
				logged = ""
				return
			}
			if err.Error() != logged {
				logged = err.Error()
				s.log(klog.FromContext(ctx), err)
			}
			s.Attempted(err)
			endFirst()
		}, retryPeriod)
	}()
	return sync.OnceFunc(func() {
		select {
		case <-first:
		case <-time.After(firstListTimeout):
		}
	})
}

func (s Source[T, L]) log(logger klog.Logger, err error) {
	if errors.Is(err, ErrNotServed) {
		logger.Info("Going without a resource until a CRD is installed", "resource", s.Resource.GroupResource(), "crd", s.CRD.GroupResource())
	} else {
		logger.Error(err, "Cannot read a resource", "resource", s.Resource.GroupResource())
	}
}

// store passes a reflector's changes on. It keeps only the objects' names, to tell which are missing from a new list.
type store[T any] struct {
	put    func(*T)
	remove func(cache.ObjectName)
	listed func()
	names  map[cache.ObjectName]struct{}
}

func nameOf(object any) cache.ObjectName {
	accessor, _ := meta.Accessor(object) // the reflector has checked the type
	return cache.MetaObjectToName(accessor)
}

func (s *store[T]) Add(object any) error { return s.Update(object) }

func (s *store[T]) Update(object any) error {
	s.names[nameOf(object)] = struct{}{}
	s.put(object.(*T))
	return nil
}

func (s *store[T]) Delete(object any) error {
	delete(s.names, nameOf(object))
	s.remove(nameOf(object))
	return nil
}

func (s *store[T]) Replace(objects []any, _ string) error {
	gone := s.names
	s.names = make(map[cache.ObjectName]struct{}, len(objects))
	for _, object := range objects {
		delete(gone, nameOf(object))
		s.names[nameOf(object)] = struct{}{}
		s.put(object.(*T))
	}
	for name := range gone {
		s.remove(name)
	}
	s.listed()
	return nil
}

func (*store[T]) Resync() error { return errors.ErrUnsupported }
