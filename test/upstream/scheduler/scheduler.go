// Package scheduler takes the place of k8s.io/kubernetes/pkg/scheduler in the copies
// of Kubernetes' own integration tests that `make test-upstream` runs. Each scheduler
// that those tests build then has HostPorts where it would have NodePorts.
package scheduler

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"hostports.dev/scheduler/pkg/plugins/hostports"
	"hostports.dev/scheduler/test/upstream/defaultbinder"
)

type (
	// Scheduler is upstream's.
	Scheduler = scheduler.Scheduler
	// Option is upstream's.
	Option = scheduler.Option
)

// The tests also use these, which need no change.
var (
	NewInformerFactory           = scheduler.NewInformerFactory
	WithExtenders                = scheduler.WithExtenders
	WithKubeConfig               = scheduler.WithKubeConfig
	WithParallelism              = scheduler.WithParallelism
	WithPercentageOfNodesToScore = scheduler.WithPercentageOfNodesToScore
	WithPodInitialBackoffSeconds = scheduler.WithPodInitialBackoffSeconds
	WithPodMaxBackoffSeconds     = scheduler.WithPodMaxBackoffSeconds
)

// New builds a scheduler that has HostPorts even if the test passes no profile or registry.
func New(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory,
	dynamicFactory dynamicinformer.DynamicSharedInformerFactory, recorders profile.RecorderFactory, options ...Option) (*Scheduler, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	options = append([]Option{WithProfiles(defaults.Profiles...), WithFrameworkOutOfTreeRegistry(nil)}, options...)
	return scheduler.New(ctx, client, factory, dynamicFactory, recorders, options...)
}

// WithProfiles replaces NodePorts with HostPorts in each profile, and makes it the first binder.
func WithProfiles(profiles ...config.KubeSchedulerProfile) Option {
	changed := make([]config.KubeSchedulerProfile, len(profiles))
	for i := range profiles {
		profiles[i].DeepCopyInto(&changed[i])
		plugins, ours := changed[i].Plugins, config.Plugin{Name: hostports.Name}
		if j := slices.Index(plugins.MultiPoint.Enabled, config.Plugin{Name: names.NodePorts}); j >= 0 {
			plugins.MultiPoint.Enabled[j] = ours
		} else {
			plugins.MultiPoint.Enabled = append(plugins.MultiPoint.Enabled, ours)
		}
		plugins.Bind.Enabled = slices.Insert(plugins.Bind.Enabled, 0, ours)
	}
	return scheduler.WithProfiles(changed...)
}

// WithFrameworkOutOfTreeRegistry adds HostPorts to a test's own plugins.
func WithFrameworkOutOfTreeRegistry(plugins frameworkruntime.Registry) Option {
	factory := hostports.NewFactory(hostports.Options{UnsafeWithoutTakeover: true})
	registry := frameworkruntime.Registry{hostports.Name: func(ctx context.Context, args runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
		plugin, err := factory(ctx, args, h)
		if err != nil {
			return nil, err
		}
		return defaultbinder.YieldToTestBinder(plugin.(*hostports.HostPorts), h), nil
	}}
	maps.Copy(registry, plugins)
	return scheduler.WithFrameworkOutOfTreeRegistry(registry)
}
