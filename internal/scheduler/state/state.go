// Package state owns what the profiles of one scheduler have in common, and keeps it up to date.
// The plugin reads it, and has no state of its own.
package state

import (
	"context"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/foreign"
	"hostports.dev/scheduler/internal/scheduler/groups"
	"hostports.dev/scheduler/internal/scheduler/latecomers"
	"hostports.dev/scheduler/internal/scheduler/liveclaims"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/newnodes"
	"hostports.dev/scheduler/internal/scheduler/packing"
	"hostports.dev/scheduler/internal/scheduler/podindex"
	"hostports.dev/scheduler/internal/scheduler/portcache"
	"hostports.dev/scheduler/internal/scheduler/staleslices"
	"hostports.dev/scheduler/internal/scheduler/wakeup"
)

// Host is what the state needs of the scheduler. Profiles share all of it.
type Host struct {
	Informers informers.SharedInformerFactory
	Client    kubernetes.Interface
	// Config is nil in a test or a simulation, which has no API server.
	Config *rest.Config
	// NodeInfo returns a node from the snapshot of the current scheduling cycle.
	NodeInfo func(name string) (fwk.NodeInfo, error)
	Activate func(klog.Logger, map[string]*v1.Pod)
	Clock    clock.WithTickerAndDelayedExecution
	Events   events.EventRecorder
}

// State is one scheduler's knowledge of host ports.
type State struct {
	Ports     *portcache.Cache
	Claims    *liveclaims.Store
	Groups    groups.Table
	Endpoints *staleslices.Guard
	Wakeup    *wakeup.Rules
	Searcher  *packing.Searcher

	host       Host
	logger     klog.Logger
	pods       podindex.Index
	nodes      listers.NodeLister
	namespaces listers.NamespaceLister
	foreign    *foreign.Ports
	latecomers *latecomers.Rejecter
	agents     newnodes.Agents
	// alarms has the pods that are to be retried when their wait for a claim's node is over.
	alarms workqueue.TypedDelayingInterface[types.NamespacedName]
	// triedHome has the UIDs of the pods whose last attempt was on their claim's node alone, although that wait was over.
	triedHome sync.Map
	// rolledBack has the UIDs of the pods with a claim whose bind has failed.
	rolledBack sync.Map
	// ungated has, by UID, when a pod with a claim lost its scheduling gates. Its status dates its wait from when it was gated.
	ungated sync.Map
	// scheduling is set by the first cycle, before it reads anything.
	scheduling atomic.Bool

	// These are complete before scheduling starts, and not changed afterwards.
	profiles   map[string]*Profile
	firstLists []func()
	start      func() error
}

// New returns a state with no profiles. It lasts until ctx ends.
func New(ctx context.Context, host Host) (_ *State, err error) {
	metrics.Register()
	core := host.Informers.Core().V1()
	s := &State{
		host: host, logger: klog.FromContext(ctx), nodes: core.Nodes().Lister(), namespaces: core.Namespaces().Lister(), profiles: map[string]*Profile{},
		alarms: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Clock: host.Clock}),
	}
	s.foreign = &foreign.Ports{
		IsOurs: func(name string) bool { return s.profiles[name] != nil }, Clock: host.Clock,
		Released: func(ports []podports.Holding) { s.wake(s.Wakeup.PortsFreed("", ports)) },
	}
	s.Claims = liveclaims.NewStore(liveclaims.Options{
		Clock: host.Clock, Pod: func(name types.NamespacedName) *v1.Pod { return s.pods.Get(name) },
		Changed: s.claimChanged, Readable: func() { s.wake(podports.HasPorts) },
	})
	s.Ports = portcache.New(portcache.Sources{
		Clock: host.Clock, Demand: s.nomineeDemand, Claims: s.Claims.OnNode, Avoided: s.foreign.Avoided, GroupNumbers: s.Groups.Numbers, NodeInfo: host.NodeInfo,
		NodeExists: func(name string) bool { return s.node(name) != nil },
	})
	if s.pods, err = podindex.Add(core.Pods().Informer(), s.linger); err != nil {
		return nil, err
	}
	s.Searcher = packing.NewSearcher(s.waits, func(pod *v1.Pod) { s.retry([]*v1.Pod{pod}) })
	s.latecomers = latecomers.New(latecomers.Options{
		Client: host.Client, Events: host.Events, Clock: host.Clock,
		Pods: s.pods.OnNode, Claims: s.Claims.OnNode, IsOurs: s.foreign.IsOurs, Protects: s.protects,
	})
	s.Endpoints = staleslices.New(host.Client, stayingPods{s.pods, s.latecomers}, host.Clock)
	s.Wakeup = &wakeup.Rules{Pools: s.poolsOf, Nominees: s.pods.Nominees}
	s.start = sync.OnceValue(func() error { return s.follow(ctx) })
	s.run(ctx)
	return s, s.watchNodes()
}

// Serves reports whether this is the state of the scheduler that has these informers.
func (s *State) Serves(factory informers.SharedInformerFactory) bool {
	return s != nil && s.host.Informers == factory
}

// Start is called once all profiles have been added. It follows the pods, the claims and the EndpointSlices.
func (s *State) Start() error { return s.start() }

// node returns nil if there is none of that name.
func (s *State) node(name string) *v1.Node {
	node, _ := s.nodes.Get(name) // a cache's only error is that it has none
	return node
}

// waits reports whether the pod still exists, and has no node.
func (s *State) waits(pod *v1.Pod) bool {
	live := s.pods.Get(claims.NameOf(pod))
	return live != nil && live.UID == pod.UID && live.Spec.NodeName == ""
}

// poolsOf returns the pools of the pod's own profile, or none if that lacks the plugin.
func (s *State) poolsOf(pod *v1.Pod) *pools.Table {
	if profile, ok := s.profiles[pod.Spec.SchedulerName]; ok {
		return profile.pools()
	}
	return &pools.Table{}
}

// nomineeDemand returns nil if the pod's own profile lacks the plugin, or refuses the pod's requests.
func (s *State) nomineeDemand(pod *v1.Pod) (demand *allocator.Demand) {
	if profile, ok := s.profiles[pod.Spec.SchedulerName]; ok {
		demand, _ = profile.demand(pod)
	}
	return demand
}

// claimChanged outdates the views of the claim's nodes, and wakes its own pod and those that can use the ports it kept.
func (s *State) claimChanged(before, after *claims.Claim) {
	if after != nil {
		s.Ports.ClaimsChanged(after.Node)
	}
	if before != nil {
		s.Ports.ClaimsChanged(before.Node)
		s.wake(s.Wakeup.PortsFreed(before.Node, podports.ToHoldings(before.Ports)))
		s.alarms.Add(before.NamespacedName)
	}
}

// linger keeps the ports of a pod that is deleted by force.
func (s *State) linger(pod *v1.Pod) {
	if ports, wait := s.Ports.Linger(pod); ports != nil {
		s.host.Clock.AfterFunc(wait, func() {
			s.Ports.EndLinger(pod)
			s.wake(s.Wakeup.PortsFreed(pod.Spec.NodeName, ports))
		})
	}
}
