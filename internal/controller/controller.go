// Package controller is hostport-controller. Every replica serves the admission webhook, and the one that
// leads also runs the loops in the packages below. Pods that exist are scheduled without it.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/agents"
	"hostports.dev/scheduler/internal/controller/audit"
	"hostports.dev/scheduler/internal/controller/capacity"
	claimsloop "hostports.dev/scheduler/internal/controller/claims"
	"hostports.dev/scheduler/internal/controller/endpoints"
	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/pools"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/controller/webhook"
	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Name is the name of the controller's Deployment, ServiceAccount, Service, ConfigMap and Lease.
const Name = webhook.ServiceName

// Options are the controller's settings. The command's flags describe them.
type Options struct {
	Config        *rest.Config
	Namespace     string
	ListenAddress string
	LeaseDuration time.Duration
	Args          config.HostPortsArgs
	DefaultPool   string
	Terms         claims.Terms
	// Webhook has the admission settings, some of which also turn loops on.
	Webhook webhook.Options
}

// Run works until ctx ends, and then hands the lease over. It returns an error if it loses the lease.
func Run(ctx context.Context, o Options) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics, filter := loop.Metrics{Registry: registry}, &view.Filter{}
	mgr, err := manager.New(o.Config, manager.Options{
		Scheme: view.Scheme(), Cache: o.cacheOptions(filter, metrics.Errors("caches")), Metrics: metricsserver.Options{BindAddress: "0"},
		Logger:         klog.Background().WithSink(quietHandover{klog.Background().GetSink()}),
		LeaderElection: true, LeaderElectionID: Name, LeaderElectionNamespace: o.Namespace, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &o.LeaseDuration, RenewDeadline: new(o.LeaseDuration * 2 / 3), RetryPeriod: new(min(o.LeaseDuration/7, 2*time.Second)),
	})
	if err != nil {
		return err
	}
	for name, index := range view.PodIndexes {
		if err := mgr.GetFieldIndexer().IndexField(ctx, &v1.Pod{}, name, index); err != nil {
			return err
		}
	}
	broadcaster := record.NewBroadcaster()
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: typedv1.NewForConfigOrDie(o.Config).Events(metav1.NamespaceAll)})
	env := loop.Env{
		Manager: mgr, Client: mgr.GetClient(), Holders: filter.Holders, Live: mgr.GetAPIReader(), Clock: clock.RealClock{}, Metrics: metrics,
		Events:    broadcaster.NewRecorder(mgr.GetScheme(), v1.EventSource{Component: Name}),
		Namespace: o.Namespace, SchedulerName: o.Webhook.SchedulerName, Args: &o.Args, Claims: o.Webhook.Claims,
	}
	hook, err := webhook.Add(env, o.Webhook)
	if err != nil {
		return err
	}
	if err := errors.Join(o.addLoops(env), o.addStatusPages(mgr, hook.Ready, registry)); err != nil {
		return err
	}
	return mgr.Start(hook.Outlast(ctx))
}

// quietHandover drops the error that the manager logs when it gives up its lease on purpose. A lease that is lost is Start's error.
type quietHandover struct{ klog.LogSink }

func (q quietHandover) Error(err error, message string, keysAndValues ...any) {
	if err == nil || err.Error() != "leader election lost" {
		q.LogSink.Error(err, message, keysAndValues...)
	}
}

func (o Options) addLoops(env loop.Env) error {
	errs := []error{
		endpoints.Add(env),
		capacity.Add(env, o.Webhook.Capacity),
		pools.Add(env, pools.Options{DefaultPorts: o.DefaultPool, Summary: o.Webhook.StaticPorts == admission.Deny}),
		agents.Add(env),
		audit.Add(env),
	}
	if env.Claims {
		errs = append(errs, claimsloop.Add(env, claimsloop.Options{Terms: o.Terms, MaxAwayPorts: o.Webhook.MaxKeptPorts}))
	}
	return errors.Join(errs...)
}

func (o Options) addStatusPages(mgr manager.Manager, ready func() error, metrics prometheus.Gatherer) error {
	listener, err := net.Listen("tcp", o.ListenAddress)
	if err != nil {
		return fmt.Errorf("--listen-address: %w", err)
	}
	pages := serving.Metrics(serving.Health(func() error { return nil }, ready), metrics)
	return mgr.Add(&manager.Server{Name: "status", Listener: listener, Server: &http.Server{Handler: pages, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}})
}

// cacheOptions narrow each kind to what the controller has a use for, and the right to read.
// failures counts the lists and watches that fail, since a cache that was once filled gives no other sign of going stale.
func (o Options) cacheOptions(filter *view.Filter, failures prometheus.Counter) cache.Options {
	named := func(namespace, name string) cache.ByObject {
		return cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}, Field: fields.OneTermEqualSelector(metav1.ObjectNameField, name)}
	}
	return cache.Options{
		DefaultTransform: view.Shrink, DefaultUnsafeDisableDeepCopy: new(true), NewInformer: filter.NewInformer,
		DefaultWatchErrorHandler: func(ctx context.Context, r *toolscache.Reflector, err error) {
			failures.Inc()
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		},
		ByObject: map[client.Object]cache.ByObject{
			// These three are packed, and are unpacked by being copied.
			&v1.Pod{}:                    {UnsafeDisableDeepCopy: new(false)},
			&v1.Node{}:                   {UnsafeDisableDeepCopy: new(false)},
			&discoveryv1.EndpointSlice{}: {UnsafeDisableDeepCopy: new(false), Label: labels.SelectorFromSet(labels.Set{discoveryv1.LabelManagedBy: services.Manager})},
			&v1.ConfigMap{}:              named(o.Namespace, Name),
			&v1.Secret{}:                 named(o.Namespace, webhook.SecretName),
			&coordinationv1.Lease{}:      named(metav1.NamespaceSystem, o.Webhook.SchedulerLease),
			&admissionregistrationv1.MutatingWebhookConfiguration{}: {Field: fields.OneTermEqualSelector(metav1.ObjectNameField, webhook.ConfigurationName)},
		},
	}
}
