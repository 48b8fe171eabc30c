// Package view owns the controller's caches. They keep a small summary of each object, and nothing
// at all of a pod that has no host ports, so their size follows the use of this project and not the cluster's.
package view

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/informer"
)

// Cache is an informer whose objects are of type T.
type Cache[T any] struct{ informer cache.SharedIndexInformer }

// Index gives the values under which an object is listed.
type Index[T any] func(*T) []string

// NewCache returns a cache that has not started. It keeps what summarize makes of each object.
func NewCache[From any, P interface {
	*From
	runtime.Object
}, T any](source cache.ListerWatcher, summarize func(*From) *T, indexes map[string]Index[T]) Cache[T] {
	indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	for name, index := range indexes {
		indexers[name] = func(object any) ([]string, error) { return index(object.(*T)), nil }
	}
	c := Cache[T]{cache.NewSharedIndexInformer(source, P(new(From)), 0, indexers)}
	_ = c.informer.SetTransform(informer.Transform(summarize)) // fails only once it has started
	return c
}

// OnChange calls change for every event. before is nil for an addition, and after for a deletion.
// The result reports whether change has been told of all that the cache had.
func (c Cache[T]) OnChange(change func(before, after *T)) cache.InformerSynced {
	handler, err := c.informer.AddEventHandler(informer.OnChange(change))
	return func() bool { return err == nil && handler.HasSynced() } // it fails only once the cache has stopped
}

// OnError calls failed each time that a list or a watch fails. Call it before Run.
func (c Cache[T]) OnError(failed func()) {
	_ = c.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) { // fails only once it has started
		failed()
		cache.DefaultWatchErrorHandler(ctx, r, err)
	})
}

// Run fills the cache and keeps it up to date, until ctx ends.
func (c Cache[T]) Run(ctx context.Context) { c.informer.RunWithContext(ctx) }

// HasSynced reports whether the cache has been filled.
func (c Cache[T]) HasSynced() bool { return c.informer.HasSynced() }

// Get returns nil if there is no such object.
func (c Cache[T]) Get(namespace, name string) *T {
	object, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // a store in memory cannot fail
	typed, _ := object.(*T)
	return typed
}

// List returns every object.
func (c Cache[T]) List() []*T { return informer.Typed[T](c.informer.GetStore().List()) }

// In returns the objects of a namespace.
func (c Cache[T]) In(namespace string) []*T { return c.By(cache.NamespaceIndex, namespace) }

// By returns the objects that an index lists under a value.
func (c Cache[T]) By(index, value string) []*T {
	objects, _ := c.informer.GetIndexer().ByIndex(index, value) // fails only for an unknown index
	return informer.Typed[T](objects)
}

// Await reports whether the caches were filled before ctx ended.
func Await(ctx context.Context, synced ...cache.InformerSynced) bool {
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}
