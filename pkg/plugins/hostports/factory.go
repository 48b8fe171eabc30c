package hostports

import (
	"context"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/scheduler/liveclaims"
	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/monitor"
	"hostports.dev/scheduler/internal/scheduler/podindex"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	"hostports.dev/scheduler/internal/scheduler/wakeup"
	"hostports.dev/scheduler/pkg/apis/config"
)

// Options adjust the plugin to the command that hosts it. The zero value is valid.
type Options struct {
	// Leader returns this process's identity as the lease holder, or an error once
	// it may have lost the lease. If it is set, binds stop at that error.
	Leader func() (string, error)
	// Announce tells a pod that has just been bound its ports, given as text. The
	// default is an event of its own, HostPortsAssigned, which costs one more write.
	Announce func(pod *v1.Pod, ports string)
	// Clock times the reuse delay. The default is the real one.
	Clock clock.PassiveClock
}

// NewFactory returns the plugin's factory. The profiles that it builds for one
// scheduler see each other's reservations.
func NewFactory(options Options) frameworkruntime.PluginFactory {
	var common *shared
	return func(ctx context.Context, object runtime.Object, h handle) (_ plugin, err error) {
		args, err := readArgs(object)
		if err != nil {
			return nil, err
		}
		if common == nil || common.informers != h.SharedInformerFactory() {
			if common, err = newShared(ctx, options, h); err != nil {
				return nil, err
			}
		}
		return common.addProfile(ctx, args, h)
	}
}

// shared is what the profiles of one scheduler have in common.
type shared struct {
	Options
	informers  informers.SharedInformerFactory
	ports      *portcache.Cache
	claims     *liveclaims.Store
	pods       podindex.Index
	nodes      listers.NodeLister
	namespaces listers.NamespaceLister
	monitor    *monitor.Monitor
	wakeup     *wakeup.Rules
	// profiles is complete before scheduling starts, and not changed afterwards.
	profiles map[string]*HostPorts
	// summarizing is set once a profile keeps the cluster's one HostPortPoolSummary.
	summarizing bool
	// followClaims starts to fill claims. Only a whole scheduler calls it.
	followClaims func() error
	// refusedAtHome has the UIDs of the pods that are no longer steered to their claims' nodes.
	refusedAtHome sync.Map
	// scheduling is set by the first PreFilter, before it reads anything.
	scheduling atomic.Bool
}

func newShared(ctx context.Context, options Options, h handle) (_ *shared, err error) {
	metrics.Register()
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	if options.Announce == nil {
		options.Announce = func(pod *v1.Pod, ports string) {
			h.EventRecorder().Eventf(pod, nil, v1.EventTypeNormal, "HostPortsAssigned", "Binding", "Assigned host ports %s", ports)
		}
	}
	core := h.SharedInformerFactory().Core().V1()
	s := &shared{
		Options:    options,
		informers:  h.SharedInformerFactory(),
		nodes:      core.Nodes().Lister(),
		namespaces: core.Namespaces().Lister(),
		profiles:   map[string]*HostPorts{},
	}
	s.claims = liveclaims.NewStore(options.Clock, liveclaims.Handlers{
		Changed:  func(before, after *claims.Claim) { s.claimChanged(ctx, h, before, after) },
		TurnedOn: func() { s.claimsTurnedOn(ctx, h) },
	})
	s.ports = portcache.New(portcache.Sources{
		Clock: options.Clock, Demand: s.nomineeDemand, Claims: s.claims.OnNode,
		NodeExists: func(name string) bool { _, err := s.nodes.Get(name); return err == nil },
		NodeInfo:   func(name string) (fwk.NodeInfo, error) { return h.SnapshotSharedLister().NodeInfos().Get(name) },
	})
	if s.pods, err = podindex.Add(core.Pods().Informer()); err != nil {
		return nil, err
	}
	s.wakeup = &wakeup.Rules{Pools: s.poolsOf, Nominees: s.pods.Nominees}
	s.monitor = monitor.New(s.informers, s.pods, h.EventRecorder())
	go s.monitor.Run(ctx)
	s.followClaims = sync.OnceValue(func() error {
		if h.KubeConfig() == nil {
			return nil // a framework for a test or a simulation has no API server, and so no claims
		}
		return s.claims.Follow(ctx, h.KubeConfig(), s.informers)
	})
	return s, s.watch(ctx, h)
}

func (s *shared) addProfile(ctx context.Context, args *config.HostPortsArgs, h handle) (*HostPorts, error) {
	pl := &HostPorts{shared: s, handle: h, profile: profileName(h), args: args}
	pl.waiting = &monitor.Waiting{Demand: pl.demand}
	report := monitor.Profile{Name: pl.profile, Waiting: pl.waiting}
	if args.PoolSource == config.PoolSourceAPI {
		live, err := livepools.New(ctx, h.KubeConfig(), s.informers, portset.MustParse(*args.NodePortRange), func(before, after *pools.Table) {
			s.wake(ctx, h, s.wakeup.PoolsChanged(before, after))
		})
		if err != nil {
			return nil, err
		}
		pl.pools, report.Live = live.Table, live
		if !s.summarizing {
			s.summarizing = true
			go live.KeepSummary(ctx, s.informers.Core().V1().Pods().Informer().HasSynced)
		}
	} else {
		table, err := pools.FromConfig(args.Pools)
		if err != nil {
			return nil, err
		}
		for _, pool := range table.Serving() {
			if warning := pool.Warning(); warning != "" {
				klog.FromContext(ctx).Info("Warning: "+warning, "profile", pl.profile, "pool", pool.Name)
			}
		}
		pl.pools = func() *pools.Table { return table }
	}
	report.Pools = pl.pools
	s.monitor.Add(report)
	s.ports.KeepHistory(args.ReuseDelay.Duration)
	s.profiles[pl.profile] = pl
	metrics.Rollbacks.WithLabelValues(pl.profile).Add(0)
	return pl, nil
}

// poolsOf returns the pools of the pod's own profile, or none if that lacks the plugin.
func (s *shared) poolsOf(pod *v1.Pod) *pools.Table {
	if profile, ok := s.profiles[pod.Spec.SchedulerName]; ok {
		return profile.pools()
	}
	return &pools.Table{}
}

// nomineeDemand returns nil if the pod's own profile lacks the plugin, or refuses the pod's requests.
func (s *shared) nomineeDemand(pod *v1.Pod) (demand *allocator.Demand) {
	if profile, ok := s.profiles[pod.Spec.SchedulerName]; ok {
		demand, _ = profile.demand(pod)
	}
	return demand
}
