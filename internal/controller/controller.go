// Package controller is hostport-controller: it elects a leader, which runs the loops in the packages
// below. Scheduling does not wait for it, except for the extended resources of the loop capacity.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1 "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"

	"hostports.dev/scheduler/internal/controller/capacity"
	"hostports.dev/scheduler/internal/controller/claims"
	"hostports.dev/scheduler/internal/controller/endpoints"
	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Name is the name of the controller's Deployment, ServiceAccount and Lease.
const Name = "hostport-controller"

// Options are the controller's settings. The command's flags describe them.
type Options struct {
	Config           *rest.Config
	LeaseNamespace   string
	LeaseDuration    time.Duration
	Args             config.HostPortsArgs
	Claims, Capacity bool
	ClaimTTL         time.Duration
	MaxAwayPorts     int
}

// part is one of the loops. Each waits for its own caches, so a missing CRD or right stops no other.
type part interface {
	Run(context.Context)
	Synced() bool
}

// Controller is one replica.
type Controller struct {
	Options
	core        typedv1.CoreV1Interface
	leases      coordinationv1.LeasesGetter
	pods        view.Cache[view.Pod]
	nodes       view.Cache[view.Node]
	parts       map[string]part
	broadcaster record.EventBroadcaster
	registry    *prometheus.Registry
	watchdog    *leaderelection.HealthzAdaptor
	leading     atomic.Bool
}

// New returns a replica that has not started.
func New(o Options) (*Controller, error) {
	o.Config = rest.CopyConfig(o.Config)
	o.Config.QPS, o.Config.Burst = 500, 1000
	core, coreErr := typedv1.NewForConfig(o.Config)
	discovery, discoveryErr := discoveryv1.NewForConfig(o.Config)
	urgent, urgentErr := discoveryv1.NewForConfig(o.Config)
	// A renewal that hangs must leave time for another.
	leaseConfig := rest.CopyConfig(o.Config)
	leaseConfig.Timeout = o.LeaseDuration / 3
	leases, leaseErr := coordinationv1.NewForConfig(leaseConfig)
	claimClient, claimErr := client.NewClaims(o.Config)
	pools, poolErr := client.NewPools(o.Config)
	if err := errors.Join(coreErr, discoveryErr, urgentErr, leaseErr, claimErr, poolErr); err != nil {
		return nil, err
	}
	c := &Controller{
		Options: o, core: core, leases: leases, pods: view.NewPods(core), nodes: view.NewNodes(core),
		broadcaster: record.NewBroadcaster(), registry: prometheus.NewRegistry(), watchdog: leaderelection.NewLeaderHealthzAdaptor(o.LeaseDuration),
	}
	c.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics, events := loop.NewMetrics(c.registry), c.broadcaster.NewRecorder(runtime.NewScheme(), v1.EventSource{Component: Name})
	c.pods.OnError(metrics.CacheFailed)
	c.nodes.OnError(metrics.CacheFailed)

	advertiser, err := capacity.New(capacity.Options{Client: core, Pools: pools, Pods: c.pods, Nodes: c.nodes, Metrics: metrics, Args: &c.Args, Enabled: o.Capacity})
	if err != nil {
		return nil, err
	}
	c.parts = map[string]part{
		"endpoints": endpoints.New(endpoints.Options{Core: core, Discovery: discovery, Urgent: urgent, Pods: c.pods, Nodes: c.nodes, Events: events, Metrics: metrics, AddressPreference: o.Args.AddressPreference}),
		"capacity":  advertiser,
	}
	if o.Claims {
		c.parts["claims"] = claims.New(claims.Options{Client: claimClient, Pods: c.pods, Events: events, Metrics: metrics, TTL: o.ClaimTTL, MaxAwayPorts: o.MaxAwayPorts})
	}
	for name, part := range c.parts {
		metrics.Gauge("working", "1 if this replica leads, and the loop has filled its caches.", prometheus.Labels{"loop": name}, func() int {
			if c.leading.Load() && part.Synced() {
				return 1
			}
			return 0
		})
	}
	return c, nil
}

// Handler serves /metrics, /healthz and /readyz. A standby is ready, because it can take over.
func (c *Controller) Handler() http.Handler {
	healthy := func() error { return c.watchdog.Check(nil) }
	return serving.Metrics(serving.Health(healthy, healthy), c.registry)
}

// Run works until ctx ends, and then hands the lease over. It returns an error if it loses the lease.
// A standby keeps no caches, so it costs the API server no watch.
func (c *Controller) Run(ctx context.Context) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	// The election outlasts the loops, so that the lease is released only once they have stopped writing.
	election, endElection := context.WithCancel(context.WithoutCancel(ctx))
	defer endElection()
	var working sync.Mutex
	defer context.AfterFunc(ctx, func() {
		working.Lock()
		defer working.Unlock()
		endElection()
	})()
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: Name, ReleaseOnCancel: true, WatchDog: c.watchdog,
		LeaseDuration: c.LeaseDuration, RenewDeadline: c.LeaseDuration * 2 / 3, RetryPeriod: min(c.LeaseDuration/7, 2*time.Second),
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: c.LeaseNamespace, Name: Name}, Client: c.leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		Callbacks: leaderelection.LeaderCallbacks{OnStoppedLeading: func() {}, OnStartedLeading: func(term context.Context) {
			working.Lock()
			defer working.Unlock()
			term, end := context.WithCancel(term)
			defer end()
			defer context.AfterFunc(ctx, end)()
			c.lead(term)
		}},
	})
	if err != nil {
		return fmt.Errorf("--lease-duration: %w", err)
	}
	c.watchdog.SetLeaderElection(elector)
	if elector.Run(election); ctx.Err() == nil {
		return errors.New("lost the lease")
	}
	return nil
}

func (c *Controller) lead(ctx context.Context) {
	c.leading.Store(true)
	defer c.leading.Store(false)
	c.broadcaster.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: c.core.Events(metav1.NamespaceAll)})
	defer c.broadcaster.Shutdown()
	var group sync.WaitGroup
	group.Go(func() { c.pods.Run(ctx) })
	group.Go(func() { c.nodes.Run(ctx) })
	for _, part := range c.parts {
		group.Go(func() { part.Run(ctx) })
	}
	group.Wait()
}
