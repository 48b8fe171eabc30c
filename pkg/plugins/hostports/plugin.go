// Package hostports is the HostPorts scheduler plugin. It checks pods' host ports
// against each node, reserves free ones, commits them with the bind, and rolls
// them back when the bind fails. It replaces NodePorts.
//
// The package only adapts to the scheduling framework. What each node holds, and the
// reservations of binds in flight, are in internal/scheduler/portcache.
package hostports

import (
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/monitor"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Name is the plugin's name in the registry and in configurations.
const Name = config.PluginName

// HostPorts is the plugin in one profile. It relies on the framework running one
// scheduling cycle at a time: PreFilter must not run beside a PreFilter or Filter of any profile.
type HostPorts struct {
	*shared
	handle  handle
	profile string
	args    *config.HostPortsArgs
	pools   func() *pools.Table
	waiting *monitor.Waiting
}

// Name returns the plugin's name.
func (pl *HostPorts) Name() string { return Name }

// demand works out what the pod needs under this profile's pools.
func (pl *HostPorts) demand(pod *v1.Pod) (*allocator.Demand, *allocator.Refusal) {
	if !podports.HasRequests(pod) {
		return allocator.StaticDemand(pod), nil
	}
	namespace, err := pl.namespaces.Get(pod.Namespace)
	if err != nil {
		// Going on without labels would pass a NotIn selector. The namespace's arrival wakes the pod.
		return nil, &allocator.Refusal{Reason: allocator.Namespace, Message: "the scheduler has not seen the pod's namespace yet"}
	}
	demand, refusal := allocator.NewDemand(pod, allocator.Rules{
		Pools: pl.pools(), NamespaceLabels: namespace.Labels, AddressPreference: pl.args.AddressPreference, Kept: pl.claims.Of(nameOf(pod)).Kept(),
	})
	if refusal == nil && claims.Wanted(demand.Requests) && pl.claims.Off() {
		return nil, claims.Off
	}
	return demand, refusal
}
