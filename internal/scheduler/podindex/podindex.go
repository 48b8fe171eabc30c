// Package podindex finds the pods with host ports in the scheduler's pod informer.
// It serves wake-ups and reports; placement never reads it.
package podindex

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/ports/podports"
)

const (
	name = "hostports.dev/node"
	// nominated starts the second key of a nominee. No node's name has a slash.
	nominated = "nominated/"
)

// Index lists pods with host ports by node.
type Index struct{ indexer cache.Indexer }

// Add puts the index on a pod informer.
func Add(informer cache.SharedIndexInformer) (Index, error) {
	return Index{informer.GetIndexer()}, informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) {
		switch pod := object.(*v1.Pod); {
		case !podports.HasPorts(pod):
			return nil, nil
		case pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "":
			return []string{"", nominated + pod.Status.NominatedNodeName}, nil
		default:
			return []string{pod.Spec.NodeName}, nil
		}
	}})
}

// OnNode returns the pods with host ports that are bound to a node.
func (x Index) OnNode(node string) []*v1.Pod {
	objects, _ := x.indexer.ByIndex(name, node) // fails only for an unknown index
	pods := make([]*v1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*v1.Pod)
	}
	return pods
}

// Unbound returns the pods with host ports that have no node yet.
func (x Index) Unbound() []*v1.Pod { return x.OnNode("") }

// Nominees returns those of them whose status says that they are nominated to a node.
func (x Index) Nominees(node string) []*v1.Pod { return x.OnNode(nominated + node) }
