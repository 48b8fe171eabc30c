package agent

import (
	"errors"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/informer"
)

// ServicePeriod is the least time between two passes that Services cause. Every node hears of every Service.
const ServicePeriod = time.Second

// watch makes changes in the cluster wake the loop.
func (a *Agent) watch() error {
	add := func(to cache.SharedIndexInformer, handler cache.ResourceEventHandler) error {
		_, err := to.AddEventHandler(informer.AfterFirstList(handler)) // the first pass covers that list
		return err
	}
	c := a.caches
	return errors.Join(
		add(c.nodeInformer, informer.OnChange(func(_, _ *v1.Node) {
			a.queueNode()
			a.requestPass()
		})),
		add(c.podInformer, informer.OnChange(func(_, _ *v1.Pod) { a.requestPass() })),
		add(c.namespaceInformer, informer.OnChange(func(_, _ *v1.Namespace) { a.requestPass() })),
		add(c.serviceInformer, informer.OnChange(a.changedServices.note)),
	)
}

// changedServices collects changes for the loop to judge. The informer's handler
// cannot judge them, because a pass that is under way may be adding a forward.
type changedServices struct {
	wake chan struct{}

	mutex    sync.Mutex
	versions []*v1.Service
}

func (c *changedServices) note(before, after *v1.Service) {
	if before != nil && after != nil && equality.Semantic.DeepEqual(before.Spec, after.Spec) && equality.Semantic.DeepEqual(before.Status, after.Status) {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.versions = append(c.versions, slices.DeleteFunc([]*v1.Service{before, after}, func(s *v1.Service) bool { return s == nil })...)
	signal(c.wake)
}

// take returns the old and the new version of each Service that has changed since the last call.
func (c *changedServices) take() []*v1.Service {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	versions := c.versions
	c.versions = nil
	return versions
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
