package hostports

import (
	"fmt"
	"slices"

	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
)

const profileFix = "list " + Name + " under both plugins.multiPoint.enabled and, first, plugins.bind.enabled"

// checkProfile refuses a profile in which a pod could be bound without its ports.
// The easy way to get one is to list the plugin only once: it then comes after
// DefaultBinder, and is never called.
func (pl *HostPorts) checkProfile() error {
	framework, ok := pl.handle.(interface {
		ListPlugins() *schedulerconfig.Plugins
	})
	if !ok {
		return fmt.Errorf("cannot check the order of plugins in a framework of type %T", pl.handle)
	}
	plugins := framework.ListPlugins()
	for _, point := range []struct {
		name string
		set  schedulerconfig.PluginSet
	}{{"preFilter", plugins.PreFilter}, {"filter", plugins.Filter}, {"reserve", plugins.Reserve}, {"bind", plugins.Bind}} {
		if !slices.ContainsFunc(point.set.Enabled, func(p schedulerconfig.Plugin) bool { return p.Name == Name }) {
			return fmt.Errorf("profile %q: plugins.%s does not run %s: %s", pl.profile.SchedulerName, point.name, Name, profileFix)
		}
	}
	if first := plugins.Bind.Enabled[0].Name; first != Name {
		return fmt.Errorf("profile %q: plugins.bind runs %s first, which would bind pods without their ports: %s", pl.profile.SchedulerName, first, profileFix)
	}
	for _, extender := range pl.handle.Extenders() {
		if extender.IsBinder() {
			return fmt.Errorf("extenders: %s has a bindVerb, and would bind pods before %s could give them ports: remove the bindVerb", extender.Name(), Name)
		}
	}
	return nil
}
