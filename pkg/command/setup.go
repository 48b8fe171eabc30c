package command

import (
	"context"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/scheduler/takeover"
	"hostports.dev/scheduler/pkg/plugins/hostports"
)

// Setup builds the scheduler that app.Run runs. It stands in for app.Setup, which has no
// way to pass in an informer factory. If the API server is down, Setup waits for it.
func Setup(ctx context.Context, opts *options.Options, plugins ...app.Option) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
	c, sched, err := build(ctx, opts, plugins...)
	if err != nil {
		return nil, nil, err
	}
	info, err := awaitServer(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	return c, sched, checkServer(klog.FromContext(ctx), info, c, true)
}

// build is the part of Setup that works without an API server.
func build(ctx context.Context, opts *options.Options, plugins ...app.Option) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
	logger := klog.FromContext(ctx)
	if err := loadConfig(logger, opts); err != nil {
		return nil, nil, err
	}
	if err := utilerrors.NewAggregate(opts.Validate()); err != nil {
		return nil, nil, err
	}
	if err := checkLease(logger, opts.ComponentConfig); err != nil {
		return nil, nil, err
	}
	emptyFactory, stockFactory := informerFactories(opts)
	c, err := completeConfig(ctx, opts)
	if err != nil {
		return nil, nil, err
	}

	api, err := client.New(c.KubeConfig)
	if err != nil {
		return nil, nil, err
	}
	takingOver := &takeover.Takeover{Client: c.Client, API: api}
	for _, profile := range c.ComponentConfig.Profiles {
		takingOver.Profiles = append(takingOver.Profiles, profile.SchedulerName)
	}
	announcer := &announcer{}
	pluginOptions := hostports.Options{Takeover: takingOver, Announce: announcer.announce}
	if c.LeaderElection != nil {
		takingOver.Lease = takeover.NewLease(c.LeaderElection.Lock, c.LeaderElection.RenewDeadline, clock.RealClock{})
		c.LeaderElection.Lock = takingOver.Lease
	}
	c.InformerFactory = takingOver.Informers(emptyFactory, stockFactory)
	registry := frameworkruntime.Registry{hostports.Name: hostports.NewFactory(pluginOptions)}
	for _, register := range plugins {
		if err := register(registry); err != nil {
			return nil, nil, err
		}
	}

	var profiles []schedulerconfig.KubeSchedulerProfile
	sched, err := scheduler.New(ctx, c.Client, c.InformerFactory, c.DynInformerFactory, recorderFactory(c, announcer),
		scheduler.WithComponentConfigVersion(c.ComponentConfig.APIVersion),
		scheduler.WithKubeConfig(c.KubeConfig),
		scheduler.WithProfiles(c.ComponentConfig.Profiles...),
		scheduler.WithPercentageOfNodesToScore(c.ComponentConfig.PercentageOfNodesToScore),
		scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithPodMaxBackoffSeconds(c.ComponentConfig.PodMaxBackoffSeconds),
		scheduler.WithPodInitialBackoffSeconds(c.ComponentConfig.PodInitialBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(c.PodMaxInUnschedulablePodsDuration),
		scheduler.WithExtenders(c.ComponentConfig.Extenders...),
		scheduler.WithParallelism(c.ComponentConfig.Parallelism),
		scheduler.WithBuildFrameworkCapturer(func(profile schedulerconfig.KubeSchedulerProfile) { profiles = append(profiles, profile) }),
	)
	if err != nil {
		return nil, nil, err
	}
	if err := checkProfiles(&c.ComponentConfig); err != nil {
		return nil, nil, err
	}
	return c, sched, options.LogOrWriteConfig(logger, opts.WriteConfigTo, &c.ComponentConfig, profiles)
}
