package admission

import (
	"fmt"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// AdmitPool refuses a pool that could not serve, or that would stop another from serving. existing has the
// cluster's pools, and so the earlier version of one that is being changed. That may keep an overlap which it has already.
func AdmitPool(pool *v1alpha1.HostPortPool, existing []*v1alpha1.HostPortPool, nodePorts portset.Set) (warnings []string, err error) {
	parsed, err := pools.Parse(pool.Name, &pool.Spec, nodePorts)
	if err != nil {
		return nil, err
	}
	gained := parsed.Ports
	for _, other := range existing {
		if other.Name == pool.Name {
			gained = gained.Subtract(portsOf(other))
		}
	}
	for _, other := range existing {
		if shared := gained.Intersect(portsOf(other)); !shared.IsEmpty() {
			return nil, fmt.Errorf("ports %.200s belong to the pool %q, and pools may not overlap: choose others, or first take them out of that pool", shared, other.Name)
		}
	}
	return withoutEmpty([]string{parsed.Warning()}), nil
}

func portsOf(pool *v1alpha1.HostPortPool) portset.Set {
	ports, _ := portset.Parse(pool.Spec.Ports) // an unreadable pool has none
	return ports
}
