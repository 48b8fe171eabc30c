package view

import (
	"hash/maphash"
	"maps"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Shrink is the cache's transform. A pod or node that has been through it must never be written back whole.
func Shrink(object any) (any, error) {
	switch object := object.(type) {
	case *packed: // an informer can offer an object twice
	case *v1.Pod:
		p, err := pack(ShrinkPod(object))
		p.held = HeldBy(object)
		return p, err
	case *v1.Node:
		return pack(shrinkNode(object))
	case *v1.Service:
		object.ManagedFields, object.Status = nil, v1.ServiceStatus{}
		delete(object.Annotations, v1.LastAppliedConfigAnnotation)
	case *discoveryv1.EndpointSlice:
		object.ManagedFields, object.Labels = nil, shared(object.Labels)
		return pack(object)
	case metav1.Object:
		object.SetManagedFields(nil)
	}
	return object, nil
}

func shrinkNode(node *v1.Node) *v1.Node {
	small := &v1.Node{
		ObjectMeta: shrinkMeta(&node.ObjectMeta),
		Spec:       v1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status: v1.NodeStatus{
			Addresses: node.Status.Addresses, NodeInfo: v1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID},
			Capacity: ourResources(node.Status.Capacity), Allocatable: ourResources(node.Status.Allocatable),
		},
	}
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeReady {
			small.Status.Conditions = []v1.NodeCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	return small
}

func shrinkMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	small := metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, Labels: shared(meta.Labels),
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
	for key, value := range meta.Annotations {
		if strings.Contains(strings.ToLower(key), v1alpha1.SchemeGroupVersion.Group+"/") {
			metav1.SetMetaDataAnnotation(&small, key, value)
		}
	}
	return small
}

// recentLabels has sets of labels by their hash. Each gives way to the next that lands on its place.
var (
	recentLabels [1024]atomic.Pointer[map[string]string]
	seed         = maphash.MakeSeed()
)

// shared returns an equal map that another cached object has, if there is one. A workload's
// pods have the same labels, and so have a Service's slices, and a map takes 500 bytes or more.
func shared(labels map[string]string) map[string]string {
	var hash uint64
	for key, value := range labels {
		hash += maphash.Comparable(seed, [...]string{key, value})
	}
	place := &recentLabels[hash%uint64(len(recentLabels))]
	if other := place.Load(); other != nil && maps.Equal(*other, labels) {
		return *other
	}
	place.Store(&labels)
	return labels
}

func ourResources(list v1.ResourceList) (ours v1.ResourceList) {
	for name := range resources.In(list) {
		if ours == nil {
			ours = v1.ResourceList{}
		}
		ours[name] = list[name]
	}
	return ours
}
