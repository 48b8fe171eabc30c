package view

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/resources"
)

// Node is a summary of a node.
type Node struct {
	metav1.ObjectMeta
	Config *nodeconfig.Config
	// Capacity and Allocatable have only our extended resources.
	Capacity, Allocatable resources.Counts
}

// NewNodes returns the cache of all nodes.
func NewNodes(client typedv1.CoreV1Interface) Cache[Node] {
	return NewCache(cache.NewListWatchFromClient(client.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()), func(node *v1.Node) *Node {
		return &Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion},
			Config:     nodeconfig.New(node), Capacity: resources.In(node.Status.Capacity), Allocatable: resources.In(node.Status.Allocatable),
		}
	}, nil)
}
