package agent

import (
	"errors"

	"k8s.io/client-go/tools/cache"
)

// watch makes changes in the cluster wake the loop.
func (a *Agent) watch() error {
	on := func(informer cache.SharedIndexInformer, f func()) error {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { f() }, UpdateFunc: func(_, _ any) { f() }, DeleteFunc: func(any) { f() }})
		return err
	}
	c := a.caches
	return errors.Join(on(c.nodeInformer, a.queueNode), on(c.nodeInformer, a.requestPass), on(c.podInformer, a.requestPass),
		on(c.namespaceInformer, a.requestPass), on(c.serviceInformer, a.requestPass))
}
