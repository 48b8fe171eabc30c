// Package informer has typed event handlers for client-go's informers.
package informer

import (
	"k8s.io/client-go/tools/cache"
)

// OnChange returns a handler that passes every event to change. before is nil
// for an addition, and after is nil for a deletion.
func OnChange[T any](change func(before, after *T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(after any) { change(nil, after.(*T)) },
		UpdateFunc: func(before, after any) { change(before.(*T), after.(*T)) },
		DeleteFunc: func(before any) {
			if tombstone, ok := before.(cache.DeletedFinalStateUnknown); ok {
				before = tombstone.Obj
			}
			if before, ok := before.(*T); ok {
				change(before, nil)
			}
		},
	}
}

// AfterFirstList keeps from a handler the objects that were there when it was added.
func AfterFirstList(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInInitialList bool) {
			if !isInInitialList {
				handler.OnAdd(object, false)
			}
		},
		UpdateFunc: handler.OnUpdate,
		DeleteFunc: handler.OnDelete,
	}
}

// Transform returns an informer's transform that passes each From through convert. An
// informer can offer it an object that it has converted already, which it leaves alone.
func Transform[From, To any](convert func(*From) *To) cache.TransformFunc {
	return func(object any) (any, error) {
		if object, ok := object.(*From); ok {
			return convert(object), nil
		}
		return object, nil
	}
}

// Typed converts what a store lists.
func Typed[T any](objects []any) []*T {
	typed := make([]*T, len(objects))
	for i, object := range objects {
		typed[i] = object.(*T)
	}
	return typed
}
