// Package profiles finds the profiles of a scheduler's configuration that run the
// HostPorts plugin. It reads the versioned type, so a client need not link the scheduler.
package profiles

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/pkg/apis/config"
)

const (
	defaultBinder = "DefaultBinder"
	everyPlugin   = "*"
	fix           = "list it under both multiPoint.enabled and, first, bind.enabled"
)

// Name returns the schedulerName that selects the profile.
func Name(profile configv1.KubeSchedulerProfile) string {
	return ptr.Deref(profile.SchedulerName, v1.DefaultSchedulerName)
}

// WithPlugin returns the names of the profiles whose pods HostPorts binds. It
// refuses a profile that names the plugin and leaves the binding to another.
func WithPlugin(profiles []configv1.KubeSchedulerProfile) (sets.Set[string], error) {
	names := sets.New[string]()
	for i, profile := range profiles {
		p := ptr.Deref(profile.Plugins, configv1.Plugins{})
		listed := slices.IndexFunc(p.Bind.Enabled, func(p configv1.Plugin) bool { return p.Name == config.PluginName })
		binderOff := has(p.Bind.Disabled, defaultBinder) || has(p.MultiPoint.Disabled, defaultBinder, everyPlugin)
		// multiPoint adds a plugin to each extension point that does not disable it, after the default plugins.
		inherited := has(p.MultiPoint.Enabled, config.PluginName) && !has(p.Bind.Disabled, config.PluginName, everyPlugin)
		switch {
		case listed >= 0 && (binderOff || !has(p.Bind.Enabled[:listed], defaultBinder)), inherited && binderOff:
			names.Insert(Name(profile))
		case listed >= 0, inherited:
			return nil, fmt.Errorf("profiles[%d].plugins: %s comes after %s, which would bind pods without their ports: %s", i, config.PluginName, defaultBinder, fix)
		case slices.ContainsFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == config.PluginName }):
			return nil, fmt.Errorf("profiles[%d].plugins: %s is configured but not enabled, so pods would be bound without their ports: %s", i, config.PluginName, fix)
		}
	}
	return names, nil
}

func has(plugins []configv1.Plugin, anyOf ...string) bool {
	return slices.ContainsFunc(plugins, func(p configv1.Plugin) bool { return slices.Contains(anyOf, p.Name) })
}
