//go:build kube134

package command

// This file is compat.go for Kubernetes 1.34, which scheduler-plugins needs.

import (
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"hostports.dev/scheduler/internal/scheduler/takeover"
)

func informerFactories(*options.Options) (empty, stock takeover.NewFactory) {
	return func(client kubernetes.Interface) informers.SharedInformerFactory {
			return informers.NewSharedInformerFactory(client, 0)
		}, func(client kubernetes.Interface) informers.SharedInformerFactory {
			return scheduler.NewInformerFactory(client, 0)
		}
}

func recorderFactory(c *appconfig.CompletedConfig, a *announcer) profile.RecorderFactory {
	return func(name string) events.EventRecorder {
		return announcingRecorder{c.EventBroadcaster.NewRecorder(name), a}
	}
}
