package agent

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/podports"
)

// caches has the node, its pods, the namespaces that have opted in, and every Service with an address.
type caches struct {
	nodeName   string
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
		nodeName:          nodeName,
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

// fill runs the informers, and returns once they have listed their objects or ctx has ended.
func (c *caches) fill(ctx context.Context, workers *sync.WaitGroup, informers ...cache.SharedIndexInformer) error {
	var synced []cache.InformerSynced
	for _, informer := range informers {
		if err := informer.SetTransform(trim); err != nil {
			return err
		}
		workers.Go(func() { informer.RunWithContext(ctx) })
		synced = append(synced, informer.HasSynced)
	}
	if !cache.WaitForNamedCacheSyncWithContext(ctx, synced...) {
		return nil
	}
	if _, err := c.nodes.Get(c.nodeName); err != nil {
		klog.FromContext(ctx).Info("No node has this name yet; if it stays so, check --node-name", "node", c.nodeName)
	}
	return nil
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

// snapshot returns what the cluster says about the node.
func (c *caches) snapshot() plan.Node {
	node := plan.Node{OptedIn: c.optedIn}
	// Listing a cache cannot fail.
	node.Pods, _ = c.pods.List(labels.Everything())
	node.Services, _ = c.services.List(labels.Everything())
	if object, err := c.nodes.Get(c.nodeName); err == nil {
		node.Addresses = plan.AddressesOfNode(object)
	}
	return node
}

func (c *caches) optedIn(name string) bool {
	namespace, err := c.namespaces.Get(name)
	return err == nil && podports.AllowsForwarding(namespace.Labels)
}
