package agent

import (
	"context"
	"errors"
	"sync"

	v1 "k8s.io/api/core/v1"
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
	if _, err := c.nodeInformer.AddEventHandler(onEveryEvent(nodeChanged)); err != nil {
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

func (c *caches) await(ctx context.Context) bool {
	return cache.WaitForNamedCacheSyncWithContext(ctx, c.nodeInformer.HasSynced, c.podInformer.HasSynced, c.namespaceInformer.HasSynced, c.serviceInformer.HasSynced)
}

func (c *caches) optedIn(name string) bool {
	namespace, err := c.namespaces.Get(name)
	return err == nil && podports.AllowsForwarding(namespace.Labels)
}
