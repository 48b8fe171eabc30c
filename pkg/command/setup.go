package command

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/fence"
	"hostports.dev/scheduler/internal/informer"
	"hostports.dev/scheduler/pkg/plugins/hostports"
)

// Setup builds the scheduler that app.Run runs. It stands in for app.Setup, which
// has no way to pass in an informer factory; compare the two when upgrading Kubernetes.
func Setup(ctx context.Context, opts *options.Options, plugins ...app.Option) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
	logger := klog.FromContext(ctx)
	if err := loadConfig(logger, opts); err != nil {
		return nil, nil, err
	}
	opts.ApplyLeaderElectionTo(opts.ComponentConfig)
	if err := utilerrors.NewAggregate(opts.Validate()); err != nil {
		return nil, nil, err
	}
	incomplete, err := opts.Config(ctx)
	if err != nil {
		return nil, nil, err
	}
	c := incomplete.Complete()

	takeover := &takeover{client: c.Client}
	c.InformerFactory = newInformerFactory(c.Client, takeover.run)
	announcer := &announcer{}
	pluginOptions := hostports.Options{Announce: announcer.announce}
	if c.LeaderElection != nil {
		lease := fence.NewLease(c.LeaderElection.Lock, c.LeaderElection.RenewDeadline, clock.RealClock{})
		c.LeaderElection.Lock, pluginOptions.Leader, takeover.hold = lease, lease.Holder, fence.Hold
	}
	registry := frameworkruntime.Registry{hostports.Name: hostports.NewFactory(pluginOptions)}
	for _, register := range plugins {
		if err := register(registry); err != nil {
			return nil, nil, err
		}
	}

	var profiles []schedulerconfig.KubeSchedulerProfile
	sched, err := scheduler.New(ctx, c.Client, c.InformerFactory, c.DynInformerFactory, recorderFactory(&c, announcer),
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
	if takeover.profiles, err = hostPortsProfiles(sched, c.ComponentConfig.Profiles); err != nil {
		return nil, nil, err
	}
	if err := options.LogOrWriteConfig(logger, opts.WriteConfigTo, &c.ComponentConfig, profiles); err != nil {
		return nil, nil, err
	}
	emulated := opts.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).EmulationVersion()
	return &c, sched, checkServerVersion(ctx, c.Client.Discovery(), emulated)
}

// newInformerFactory is kube-scheduler's, with a pod informer that ports can be allocated from.
// app.Run starts it once this process leads. Only the pods wait for the takeover.
func newInformerFactory(client kubernetes.Interface, takeOver func(context.Context) error) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(client, 0)
	factory.InformerFor(&v1.Pod{}, func(client kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
		pods := stockInformerFactory(informer.FreshPods(client)).Core().V1().Pods().Informer()
		return informer.RunAfter(takeOver, informer.SplitReplacements(pods))
	})
	return factory
}

// takeover ends the binds of any earlier scheduler process.
type takeover struct {
	client   kubernetes.Interface
	profiles sets.Set[string]
	hold     time.Duration
}

func (t *takeover) run(ctx context.Context) error {
	if len(t.profiles) == 0 {
		return nil
	}
	time.Sleep(t.hold)
	return fence.TakeOver(ctx, t.client, t.profiles)
}
