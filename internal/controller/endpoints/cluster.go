package endpoints

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// This file has the questions that the two loops ask of the cache.

const byService, byPod = "service", "pod"

var sliceIndexes = map[string]client.IndexerFunc{
	byService: sliceIndex(func(m member) string { return m.Service }),
	byPod:     sliceIndex(func(m member) string { return m.Pod }),
}

func sliceIndex(value func(member) string) client.IndexerFunc {
	return func(slice client.Object) []string {
		return []string{value(memberOf(view.Unpack(slice).(*discoveryv1.EndpointSlice)))}
	}
}

// cluster reads the cache. What it returns must not be changed.
type cluster struct {
	cache             client.Reader
	holders           view.Holders
	addressPreference []v1.NodeAddressType
}

func (c cluster) list(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	logFailedRead(ctx, c.cache.List(ctx, list, options...))
}

// logFailedRead serves the event handlers, which cannot return an error. A read of the cache fails only as the controller stops.
func logFailedRead(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Cannot read the cache")
	}
}

// members returns those that have the slices which an index lists under a value.
func (c cluster) members(ctx context.Context, namespace, index, value string) (members []member) {
	var list discoveryv1.EndpointSliceList
	c.list(ctx, &list, client.InNamespace(namespace), client.MatchingFields{index: value})
	for i := range list.Items {
		members = append(members, memberOf(&list.Items[i]))
	}
	return members
}

// selecting returns the names of the Services that select a pod.
func (c cluster) selecting(ctx context.Context, pod *v1.Pod) (names []string) {
	var list v1.ServiceList
	c.list(ctx, &list, client.InNamespace(pod.Namespace))
	for i := range list.Items {
		if services.Select(&list.Items[i]).Matches(pod.Labels) {
			names = append(names, list.Items[i].Name)
		}
	}
	return names
}

// selected returns the pods with host ports that a Service selects.
func (c cluster) selected(ctx context.Context, s *service) []*v1.Pod {
	if s.Selector == nil {
		return nil
	}
	var list v1.PodList
	c.list(ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabelsSelector{Selector: s.Selector})
	return slices.DeleteFunc(view.Pointers(list.Items), func(pod *v1.Pod) bool { return !podports.HasPorts(pod) })
}

// clashes returns the ports that the pod holds although another pod on its node holds them too.
func (c cluster) clashes(ctx context.Context, pod *v1.Pod) []podports.Clash {
	near, err := c.holders.Neighbours(ctx, c.cache, pod)
	if logFailedRead(ctx, err); len(near) == 0 {
		return nil
	}
	return slices.DeleteFunc(podports.Clashes(append(near, pod)), func(clash podports.Clash) bool { return clash.Pod != pod })
}

// rivals returns the pods that a change of another pod has brought into a clash, or out of one.
func (c cluster) rivals(ctx context.Context, before, after *v1.Pod) (rivals []*v1.Pod) {
	if before != nil && after != nil && before.UID == after.UID && before.Spec.NodeName == after.Spec.NodeName &&
		before.Annotations[podports.RecordKey] == after.Annotations[podports.RecordKey] {
		return nil
	}
	for _, pod := range present(before, after) {
		for _, clash := range c.clashes(ctx, pod) {
			rivals = append(rivals, clash.Other)
		}
	}
	return rivals
}

// moved returns a node's pods if the change of the node alters their endpoints.
func (c cluster) moved(ctx context.Context, before, after *v1.Node) []*v1.Pod {
	if c.placeOf(before) == c.placeOf(after) {
		return nil
	}
	var list v1.PodList
	c.list(ctx, &list, view.OnNode(present(before, after)[0].Name))
	return view.Pointers(list.Items)
}

// place is what an endpoint says about its node.
type place struct {
	known     bool
	zone      string
	addresses podports.Addresses
}

func (c cluster) placeOf(node *v1.Node) place {
	if node == nil {
		return place{}
	}
	return place{true, node.Labels[v1.LabelTopologyZone], nodeconfig.New(node).Addresses(c.addressPreference)}
}

// backendOf gathers what a pod's endpoints depend on.
func (c cluster) backendOf(ctx context.Context, pod *v1.Pod) (backend, error) {
	b := backend{Pod: pod, ports: services.Ports(pod), clashes: c.clashes(ctx, pod)}
	var node v1.Node
	if err := c.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
		return b, client.IgnoreNotFound(err)
	}
	b.node = c.placeOf(&node)
	return b, nil
}

// service returns nil if there is no such Service.
func (c cluster) service(ctx context.Context, name client.ObjectKey) (*service, error) {
	var object v1.Service
	if err := c.cache.Get(ctx, name, &object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return newService(&object), nil
}

func present[T any](before, after *T) []*T {
	return slices.DeleteFunc([]*T{before, after}, func(object *T) bool { return object == nil })
}
