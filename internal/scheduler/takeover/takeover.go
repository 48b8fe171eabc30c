// Package takeover keeps a scheduler process from giving away a port that an
// earlier process is still binding. Leader election alone does not: it neither
// stops a former leader from writing nor recalls the requests that it has sent.
//
// A leader sends Bindings only while it surely holds the lease (lease.go), and each
// names the pod's resourceVersion. Its successor does three things in order:
//
//  1. It waits until it leads and its predecessor has stopped sending (lease.go).
//  2. It fences: it moves each unbound pod to a new resourceVersion, so that every
//     earlier Binding has either committed or never can (fence.go).
//  3. It lists the pods from a current copy, which shows those that did (list.go).
//
// The pod informer takes these steps when it is run. So whoever starts it, and
// however, the scheduler sees no pod that it could bind until they are done.
package takeover

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/client"
)

// Takeover is one process's succession to any that ran before it.
type Takeover struct {
	Client kubernetes.Interface
	// API writes the HostPortLeader. It may be nil.
	API *client.Client
	// Profiles are the scheduler names whose pods a predecessor may be binding.
	Profiles []string
	// Lease is nil without leader election.
	Lease *Lease
}

// Leader returns the function that a bind asks for this process's identity, or nil without leader election.
func (t *Takeover) Leader() func() (string, error) {
	if t == nil || t.Lease == nil {
		return nil
	}
	return t.Lease.Holder
}

// NewFactory makes an informer factory that uses the given client.
type NewFactory func(kubernetes.Interface) informers.SharedInformerFactory

// Informers returns an empty factory, to which it has added the pod informer of a
// stock one, changed so that it takes over before it lists.
func (t Takeover) Informers(empty, stock NewFactory) informers.SharedInformerFactory {
	f := factory{empty(t.Client), t.Lease}
	f.InformerFor(&v1.Pod{}, func(client kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
		return podInformer{splitReplacements(stock(currentLists(client)).Core().V1().Pods().Informer()), t}
	})
	return f
}

type podInformer struct {
	cache.SharedIndexInformer
	Takeover
}

func (p podInformer) Run(stop <-chan struct{}) { p.RunWithContext(wait.ContextForChannel(stop)) }

func (p podInformer) RunWithContext(ctx context.Context) {
	announced := make(chan struct{})
	if p.Lease != nil && p.API != nil {
		go p.keepAnnounced(ctx, announced)
	} else {
		close(announced)
	}
	if p.Lease != nil && p.Lease.awaitTurn(ctx) != nil || fence(ctx, p.Client, p.Profiles) != nil {
		return
	}
	select {
	case <-announced:
		p.SharedIndexInformer.RunWithContext(ctx)
	case <-ctx.Done():
	}
}

type factory struct {
	informers.SharedInformerFactory
	lease *Lease
}

// WaitForCacheSync leaves the pods out until the election has begun. A plugin that
// waits for the caches while it is being built would otherwise keep it from beginning.
func (f factory) WaitForCacheSync(stop <-chan struct{}) (synced map[reflect.Type]bool) {
	if f.lease == nil || f.lease.electing.Load() {
		return f.SharedInformerFactory.WaitForCacheSync(stop)
	}
	now := make(chan struct{})
	close(now)
	_ = wait.PollUntilContextCancel(wait.ContextForChannel(stop), 100*time.Millisecond, true, func(context.Context) (bool, error) {
		synced = f.SharedInformerFactory.WaitForCacheSync(now)
		delete(synced, reflect.TypeFor[*v1.Pod]())
		return !slices.Contains(slices.Collect(maps.Values(synced)), false), nil
	})
	return synced
}
