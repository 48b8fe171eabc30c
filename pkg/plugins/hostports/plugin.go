// Package hostports is the HostPorts scheduler plugin. It checks pods' host ports
// against each node, reserves free ones, commits them with the bind, and rolls
// them back when the bind fails. It replaces NodePorts.
//
// The package adapts the allocator to the scheduling framework. What a node holds
// is read from the scheduler's own NodeInfo, never from a ledger of its own,
// which would race the scheduler's event handlers. The only state that is not
// derived is the reservations whose binds the scheduler's cache has yet to confirm.
package hostports

import (
	"context"
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/monitor"
	"hostports.dev/scheduler/internal/scheduler/podindex"
	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/pkg/pools"
	"hostports.dev/scheduler/pkg/portset"
)

// Name is the plugin's name in the registry and in configurations.
const Name = config.PluginName

// HostPorts is the plugin in one profile. It relies on the framework running one
// scheduling cycle at a time: PreFilter must not run beside a PreFilter or Filter of
// any profile, and one node must not be filtered on two goroutines at once.
type HostPorts struct {
	*shared
	handle  handle
	profile string
	args    *config.HostPortsArgs
	pools   func() *pools.Table
	latest  latestCycle // PreFilter writes it, and Filter reads it
}

// shared is what the profiles of one scheduler have in common, as they have its cache.
type shared struct {
	Options
	informers  informers.SharedInformerFactory
	nodes      *nodeTable
	pods       podindex.Index
	nodeLister listers.NodeLister
	namespaces listers.NamespaceLister
	monitor    *monitor.Monitor
	// profiles is complete before scheduling starts, and not changed afterwards.
	profiles map[string]*HostPorts
	// scheduling is set by the first PreFilter, before it reads anything.
	scheduling atomic.Bool
}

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
// scheduler share one table of reservations.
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

func readArgs(object runtime.Object) (*config.HostPortsArgs, error) {
	args := &config.HostPortsArgs{}
	if object != nil {
		given, ok := object.(*config.HostPortsArgs)
		if !ok {
			return nil, fmt.Errorf("want args of type HostPortsArgs, got %T", object)
		}
		args = given.DeepCopy()
	}
	args.SetDefaults()
	return args, args.Validate(field.NewPath("args")).ToAggregate()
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
		nodes:      newNodeTable(options.Clock),
		nodeLister: core.Nodes().Lister(),
		namespaces: core.Namespaces().Lister(),
		profiles:   map[string]*HostPorts{},
	}
	if s.pods, err = podindex.Add(core.Pods().Informer()); err != nil {
		return nil, err
	}
	s.monitor = monitor.New(s.informers, s.pods, h.EventRecorder())
	go s.monitor.Run(ctx)
	return s, s.watch(ctx, h)
}

func (s *shared) addProfile(ctx context.Context, args *config.HostPortsArgs, h handle) (*HostPorts, error) {
	pl := &HostPorts{shared: s, handle: h, profile: profileName(h), args: args}
	report := monitor.Profile{Name: pl.profile}
	if args.PoolSource == config.PoolSourceAPI {
		live, err := livepools.New(ctx, h.KubeConfig(), s.informers, portset.MustParse(*args.NodePortRange), func() { s.wake(ctx, h, "") })
		if err != nil {
			return nil, err
		}
		pl.pools, report.Live = live.Table, live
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
	s.nodes.remember = max(s.nodes.remember, args.ReuseDelay.Duration)
	s.profiles[pl.profile] = pl
	metrics.Rollbacks.WithLabelValues(pl.profile).Add(0)
	return pl, nil
}

// Name returns the plugin's name.
func (pl *HostPorts) Name() string { return Name }

// demand works out what the pod needs under this profile's pools.
func (pl *HostPorts) demand(pod *v1.Pod) (*allocator.Demand, *allocator.Refusal) {
	if !podports.HasRequests(pod) {
		return allocator.StaticDemand(pod), nil
	}
	namespace, err := pl.namespaces.Get(pod.Namespace)
	if err != nil {
		// Going on without labels would pass a NotIn selector. The namespace's arrival wakes the pod.
		return nil, &allocator.Refusal{Reason: allocator.Namespace, Message: "the scheduler has not seen the pod's namespace yet"}
	}
	return allocator.NewDemand(pod, allocator.Rules{Pools: pl.pools(), NamespaceLabels: namespace.Labels, AddressPreference: pl.args.AddressPreference})
}
