package agent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
)

// caches has the node, its pods, the namespaces that have opted in, and every Service with an address.
type caches struct {
	nodes      listers.NodeLister
	pods       listers.PodLister
	namespaces listers.NamespaceLister
	services   listers.ServiceLister

	nodeInformer, podInformer, namespaceInformer, serviceInformer cache.SharedIndexInformer
	// servicesForbiddenAt is the resourceVersion that the Services had reached when
	// the API server last refused to show them.
	servicesForbiddenAt atomic.Pointer[string]
}

func newCaches(client typedv1.CoreV1Interface, nodeName string) *caches {
	// An informer factory would link every API group's client into the agent.
	watch := func(resource string, example runtime.Object, fieldSelector, labelSelector string) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.NewFilteredListWatchFromClient(client.RESTClient(), resource, metav1.NamespaceAll, func(o *metav1.ListOptions) {
			o.FieldSelector, o.LabelSelector = fieldSelector, labelSelector
		}), example, 0, cache.Indexers{})
	}
	c := &caches{
		nodeInformer:      watch("nodes", &v1.Node{}, fields.OneTermEqualSelector("metadata.name", nodeName).String(), ""),
		podInformer:       watch("pods", &v1.Pod{}, podsOn(nodeName), ""),
		namespaceInformer: watch("namespaces", &v1.Namespace{}, "", podports.AllowForwardingLabel+"=true"),
		serviceInformer:   watch("services", &v1.Service{}, fields.OneTermNotEqualSelector("spec.clusterIP", v1.ClusterIPNone).String(), ""),
	}
	c.nodes, c.pods = listers.NewNodeLister(c.nodeInformer.GetIndexer()), listers.NewPodLister(c.podInformer.GetIndexer())
	c.namespaces, c.services = listers.NewNamespaceLister(c.namespaceInformer.GetIndexer()), listers.NewServiceLister(c.serviceInformer.GetIndexer())
	return c
}

func podsOn(nodeName string) string {
	return fields.OneTermEqualSelector("spec.nodeName", nodeName).String()
}

// start calls changed after every event, and nodeChanged as well after those of the node.
func (c *caches) start(ctx context.Context, workers *sync.WaitGroup, changed, nodeChanged func()) error {
	_, err := c.nodeInformer.AddEventHandler(onEveryEvent(nodeChanged))
	if err := errors.Join(err, c.serviceInformer.SetWatchErrorHandlerWithContext(c.serviceWatchFailed)); err != nil {
		return err
	}
	for _, informer := range []cache.SharedIndexInformer{c.nodeInformer, c.podInformer, c.namespaceInformer, c.serviceInformer} {
		_, err := informer.AddEventHandler(onEveryEvent(changed))
		if err := errors.Join(err, informer.SetTransform(trim)); err != nil {
			return err
		}
		workers.Go(func() { informer.RunWithContext(ctx) })
	}
	return nil
}

func onEveryEvent(f func()) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{AddFunc: func(any) { f() }, UpdateFunc: func(_, _ any) { f() }, DeleteFunc: func(any) { f() }}
}

// trim saves memory by dropping what the agent never reads.
func trim(object any) (any, error) {
	switch object := object.(type) {
	case *v1.Service:
		return plan.TrimService(object), nil
	case metav1.Object:
		object.SetManagedFields(nil)
	}
	return object, nil
}

func (c *caches) serviceWatchFailed(ctx context.Context, reflector *cache.Reflector, err error) {
	if apierrors.IsForbidden(err) {
		c.servicesForbiddenAt.Store(new(reflector.LastSyncResourceVersion()))
	}
	cache.DefaultWatchErrorHandler(ctx, reflector, err)
}

func (c *caches) servicesForbidden() bool {
	at := c.servicesForbiddenAt.Load()
	return at != nil && *at == c.serviceInformer.LastSyncResourceVersion()
}

// await does not wait for Services that the agent may not list. The first release's
// role lacks that right, and the agent has to work under it.
func (c *caches) await(ctx context.Context) bool {
	return cache.WaitForNamedCacheSyncWithContext(ctx, c.nodeInformer.HasSynced, c.podInformer.HasSynced, c.namespaceInformer.HasSynced,
		func() bool { return c.serviceInformer.HasSynced() || c.servicesForbidden() })
}

func (c *caches) optedIn(name string) bool {
	namespace, err := c.namespaces.Get(name)
	return err == nil && podports.AllowsForwarding(namespace.Labels)
}
