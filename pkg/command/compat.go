//go:build !kube134

package command

// This file has all that the command uses of kube-scheduler and that differs
// between the Kubernetes releases it builds with.

import (
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"hostports.dev/scheduler/internal/scheduler/takeover"
)

// informerFactories returns the makers of an empty factory and of kube-scheduler's
// own, whose informers report the informer_* metrics. It takes the name for those
// out of opts, where opts.Config would spend it on a pod informer that never runs.
func informerFactories(opts *options.Options) (empty, stock takeover.NewFactory) {
	name := opts.InformerName
	if opts.InformerName = nil; name == nil {
		name, _ = cache.NewInformerName("kube-scheduler") // a second scheduler in one process goes without
	}
	return func(client kubernetes.Interface) informers.SharedInformerFactory {
			return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithInformerName(name))
		}, func(client kubernetes.Interface) informers.SharedInformerFactory {
			return scheduler.NewInformerFactory(client, 0, name)
		}
}

func recorderFactory(c *appconfig.CompletedConfig, a *announcer) profile.RecorderFactory {
	return func(name string) events.EventRecorderLogger {
		return announcingRecorder{c.EventBroadcaster.NewRecorder(name), a}
	}
}

func (r announcingRecorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return announcingRecorder{r.EventRecorder.(events.EventRecorderLogger).WithLogger(logger), r.announcer}
}
