package view

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/internal/ports/services"
)

// ByNode is the index of pods by their node, which is "" for those that have none.
const ByNode = "node"

// Pod is a summary of a pod that has not finished.
type Pod struct {
	metav1.ObjectMeta
	Node, Hostname, Subdomain string
	IPs                       []v1.PodIP
	Ready, HasRequests        bool
	Ports                     []services.Port
	// Declared has the names that Kubernetes' own controller can resolve.
	Declared []DeclaredPort
	// Kept has the assigned ports that have the option keep. If there are any, OwnerReferences has the pod's controller.
	Kept    []podports.Assigned
	Counted resources.Counts
}

// DeclaredPort is a named container port.
type DeclaredPort struct {
	Name     string
	Protocol v1.Protocol
}

// DeclaredPorts returns the pod's named container ports.
func DeclaredPorts(pod *v1.Pod) (ports []DeclaredPort) {
	for _, port := range podports.Declared(pod) {
		if port.Name != "" {
			ports = append(ports, DeclaredPort{port.Name, port.Protocol})
		}
	}
	return ports
}

func summarizePod(pod *v1.Pod) *Pod {
	p := &Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Node: pod.Spec.NodeName, Hostname: pod.Spec.Hostname, Subdomain: pod.Spec.Subdomain, IPs: pod.Status.PodIPs,
		Ready:       slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue }),
		HasRequests: podports.HasRequests(pod), Declared: DeclaredPorts(pod), Counted: resources.Requested(pod),
	}
	var answers []podports.Assigned
	p.Ports, answers = services.Ports(pod)
	for _, port := range answers {
		if port.Keep {
			p.Kept = append(p.Kept, port)
		}
	}
	if owner := metav1.GetControllerOf(pod); owner != nil && len(p.Kept) > 0 {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}}
	}
	return p
}

func matters(pod *v1.Pod) bool {
	if podports.HasRequests(pod) || resources.Requested(pod) != nil {
		return true
	}
	for _, declared := range podports.StaticDeclarations(pod) {
		if declared.Name != "" {
			return true
		}
	}
	return false
}

// NewPods returns the cache of the pods that have requests, a named hostPort or one of our extended resources.
//
// No selector can pick those out, so they are picked from each page and each event before the informer sees them.
func NewPods(client typedv1.PodsGetter) Cache[Pod] {
	const unfinished = "status.phase!=" + string(v1.PodSucceeded) + ",status.phase!=" + string(v1.PodFailed)
	pods := client.Pods(metav1.NamespaceAll)
	return NewCache(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The API server sends a list at version "0" whole, whatever its limit.
			options.FieldSelector, options.ResourceVersion, options.Limit = unfinished, "", 500
			page, err := pods.List(ctx, options)
			if err == nil {
				page.Items = slices.Clone(slices.DeleteFunc(page.Items, func(pod v1.Pod) bool { return !matters(&pod) }))
			}
			return page, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = unfinished
			events, err := pods.Watch(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(events, dropOthers), nil
		},
	}, summarizePod, map[string]Index[Pod]{ByNode: func(pod *Pod) []string { return []string{pod.Node} }})
}

// dropOthers turns a change of a pod that does not matter into a deletion, because the pod may have just lost its requests.
func dropOthers(event watch.Event) (watch.Event, bool) {
	pod, isPod := event.Object.(*v1.Pod)
	if !isPod || event.Type == watch.Bookmark || matters(pod) {
		return event, true
	}
	// The informer needs the pod's name and version, and no more.
	stub := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}}
	return watch.Event{Type: watch.Deleted, Object: stub}, event.Type != watch.Added
}
