// Package view owns what the controller's cache holds, and the questions that several loops ask of it. The cache keeps only
// the fields that are read, and no pod that has nothing to do with host ports, so its size follows the use of this project.
package view

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Scheme returns a scheme with Kubernetes' kinds and ours.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// Shrink is the cache's transform. A pod or node that has been through it must never be written back whole.
func Shrink(object any) (any, error) {
	switch object := object.(type) {
	case *v1.Pod:
		return ShrinkPod(object), nil
	case *v1.Node:
		return shrinkNode(object), nil
	case *v1.Service:
		object.ManagedFields, object.Status = nil, v1.ServiceStatus{}
		delete(object.Annotations, v1.LastAppliedConfigAnnotation)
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
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, Labels: meta.Labels,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
	for key, value := range meta.Annotations {
		if strings.Contains(strings.ToLower(key), v1alpha1.SchemeGroupVersion.Group+"/") {
			metav1.SetMetaDataAnnotation(&small, key, value)
		}
	}
	return small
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

// Pointers returns the address of each item of a list.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// Pods returns the cached pods that the options select, such as OnNode.
func Pods(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]*v1.Pod, error) {
	var list v1.PodList
	err := reader.List(ctx, &list, options...)
	return Pointers(list.Items), err
}

// Pools returns the pools that serve.
func Pools(ctx context.Context, reader client.Reader, args *config.HostPortsArgs) (*pools.Table, error) {
	var list v1alpha1.HostPortPoolList
	if args.PoolSource == config.PoolSourceAPI {
		if err := reader.List(ctx, &list); err != nil {
			return nil, err
		}
	}
	return pools.New(args, Pointers(list.Items)), nil
}

// Pod returns the cached pod of that name, or nil.
func Pod(ctx context.Context, reader client.Reader, name client.ObjectKey) (*v1.Pod, error) {
	pod := &v1.Pod{}
	if err := reader.Get(ctx, name, pod); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return pod, nil
}

// StockSlices returns the slices that Kubernetes' own controller has written for a Service. The cache does not have them.
func StockSlices(ctx context.Context, live client.Reader, service *v1.Service) (list discoveryv1.EndpointSliceList, err error) {
	err = live.List(ctx, &list, client.InNamespace(service.Namespace),
		client.MatchingLabels{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"})
	return list, err
}

// ClaimsInForce returns those of the claims that wanted accepts which keep their ports now.
func ClaimsInForce(ctx context.Context, reader client.Reader, now time.Time, wanted func(*claims.Claim) bool) (inForce []*claims.Claim, err error) {
	var list v1alpha1.HostPortClaimList
	if err := reader.List(ctx, &list); err != nil {
		return nil, err
	}
	for i := range list.Items {
		claim := claims.Read(&list.Items[i])
		if claim == nil || !wanted(claim) {
			continue
		}
		pod, err := Pod(ctx, reader, claim.NamespacedName)
		if err != nil {
			return nil, err
		}
		if claim.InForce(pod, time.Time{}, now) {
			inForce = append(inForce, claim)
		}
	}
	return inForce, nil
}
