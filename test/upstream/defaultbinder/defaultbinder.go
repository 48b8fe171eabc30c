// Package defaultbinder takes the place of Kubernetes' package of that name in the
// tests that `make test-upstream` runs.
//
// Some of them wrap DefaultBinder in a plugin that records, delays or fails binds.
// HostPorts must be the first binder, so that plugin would never be called. Here
// HostPorts passes the pod on to it, and what it wraps is HostPorts' own Bind.
package defaultbinder

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"hostports.dev/scheduler/pkg/plugins/hostports"
)

// Name is DefaultBinder's name in a profile.
const Name = names.DefaultBinder

// YieldToTestBinder returns the plugin, changed to skip Bind if a test's own binder follows it.
func YieldToTestBinder(plugin *hostports.HostPorts, h fwk.Handle) fwk.Plugin {
	return &yielding{plugin, h.(framework.Framework)}
}

type yielding struct {
	*hostports.HostPorts
	profile framework.Framework
}

func (y *yielding) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	if y.profile.ListPlugins().Bind.Enabled[1].Name == Name {
		return y.HostPorts.Bind(ctx, state, pod, node)
	}
	state.Write(Name, y)
	return fwk.NewStatus(fwk.Skip)
}

// Clone lets the plugin travel in the cycle state.
func (y *yielding) Clone() fwk.StateData { return y }

// New returns the binder for a test's plugin to wrap.
func New(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return wrapped{}, nil }

type wrapped struct{}

func (wrapped) Name() string { return Name }

func (wrapped) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	plugin, err := state.Read(Name)
	if err != nil {
		return fwk.AsStatus(err)
	}
	return plugin.(*yielding).HostPorts.Bind(ctx, state, pod, node)
}
