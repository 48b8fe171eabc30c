// Package podindex finds pods in the scheduler's pod informer. Placement never reads it: that relies on the scheduler's cache.
package podindex

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/informer"
	"hostports.dev/scheduler/internal/ports/podports"
)

const (
	name = "hostports.dev/node"
	// nominated starts the second key of a nominee. No node's name has a slash.
	nominated = "nominated/"
)

// Index lists pods with host ports by node.
type Index struct{ indexer cache.Indexer }

// Add puts the index on a pod informer. The informer indexes a pod before it tells any event handler, and
// the scheduler's own handlers run in no order with ours. So early is called from the index, with each version
// of each pod with ports, for what must be known before the scheduler's cache changes. It must not read the informer.
func Add(pods cache.SharedIndexInformer, early func(*v1.Pod)) (Index, error) {
	return Index{pods.GetIndexer()}, pods.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) {
		pod := object.(*v1.Pod)
		if !podports.HasPorts(pod) {
			return nil, nil
		}
		early(pod)
		if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" {
			return []string{"", nominated + pod.Status.NominatedNodeName}, nil
		}
		return []string{pod.Spec.NodeName}, nil
	}})
}

// Get returns the unfinished pod of this name, with or without ports, or nil.
func (x Index) Get(name types.NamespacedName) *v1.Pod {
	object, _, _ := x.indexer.GetByKey(name.String()) // a store in memory cannot fail
	pod, _ := object.(*v1.Pod)
	return pod
}

// OnNode returns the pods with host ports that are bound to a node.
func (x Index) OnNode(node string) []*v1.Pod {
	objects, _ := x.indexer.ByIndex(name, node) // fails only for an unknown index
	return informer.Typed[v1.Pod](objects)
}

// Unbound returns the pods with host ports that have no node yet.
func (x Index) Unbound() []*v1.Pod { return x.OnNode("") }

// Nominees returns those of them whose status says that they are nominated to a node.
func (x Index) Nominees(node string) []*v1.Pod { return x.OnNode(nominated + node) }
