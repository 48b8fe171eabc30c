// Package hostports is the HostPorts scheduler plugin. It checks pods' host ports
// against each node, reserves free ones, commits them with the bind, and rolls
// them back when the bind fails. It replaces NodePorts.
//
// The package only adapts to the scheduling framework. What each node holds, and the
// reservations of binds in flight, are under internal/scheduler.
package hostports

import (
	"hostports.dev/scheduler/internal/scheduler/state"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Name is the plugin's name in the registry and in configurations.
const Name = config.PluginName

// HostPorts is the plugin in one profile. It relies on the framework running one
// scheduling cycle at a time: PreFilter must not run beside a PreFilter or Filter of any profile.
type HostPorts struct {
	handle  handle
	options Options
	profile *state.Profile
}

// Name returns the plugin's name.
func (pl *HostPorts) Name() string { return Name }
