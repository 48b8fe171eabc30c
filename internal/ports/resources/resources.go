// Package resources owns the extended resources as which quotas and autoscalers count a pool's ports.
package resources

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"hostports.dev/scheduler/internal/ports/podports"
)

const domain = ".hostports.dev/"

// Names returns a pool's resources, one for each protocol, such as udp.hostports.dev/media.
func Names(pool string) (names []v1.ResourceName) {
	return namesIn(pool, podports.AllProtocols)
}

func namesIn(pool string, protocols podports.Protocols) (names []v1.ResourceName) {
	for _, protocol := range protocols.Names() {
		names = append(names, v1.ResourceName(strings.ToLower(string(protocol))+domain+pool))
	}
	return names
}

// PoolOf returns the pool that a resource counts, or false if it is not one of ours.
func PoolOf(name v1.ResourceName) (pool string, ok bool) {
	protocol, pool, ok := strings.Cut(string(name), domain)
	return pool, ok && (protocol == "tcp" || protocol == "udp" || protocol == "sctp")
}

// InQuota returns the resource that a key of a ResourceQuota limits.
func InQuota(key v1.ResourceName) v1.ResourceName {
	return v1.ResourceName(strings.TrimPrefix(string(key), v1.DefaultResourceRequestsPrefix))
}

// Counts is a number of ports for each resource.
type Counts map[v1.ResourceName]int64

// Add counts a block as all of its ports, in each of its protocols.
func (c Counts) Add(pool string, protocols podports.Protocols, count int) {
	for _, name := range namesIn(pool, protocols) {
		c[name] += int64(count)
	}
}

// Of returns the counts that stand for these requests. A number that the pod is only told does not count.
func Of(requests []podports.Request) Counts {
	counts := Counts{}
	for _, r := range requests {
		if !r.Told {
			counts.Add(r.Pool, r.Protocols, r.Count)
		}
	}
	return counts
}

// In returns our resources in a list, or nil if it has none.
func In(list v1.ResourceList) (counts Counts) {
	for name, quantity := range list {
		if _, ours := PoolOf(name); ours {
			if counts == nil {
				counts = Counts{}
			}
			counts[name] = quantity.Value()
		}
	}
	return counts
}

// Requested returns what the scheduler and the kubelet count for the pod, or nil.
func Requested(pod *v1.Pod) Counts {
	for _, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if In(containers[i].Resources.Requests) != nil {
				return In(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
			}
		}
	}
	return nil
}
