// Package endpoints owns the EndpointSlices that lead a Service to its pods' assigned ports.
//
// A slice has one set of port numbers, and assigned numbers differ from pod to pod. So each pod has a slice of its
// own for each Service and address family. The unit of work is one pod in one Service, and a pod's
// change costs the same in a Service of any size. Names are derived, so a restart has nothing to rewrite.
package endpoints

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/ports/services"
)

const workers = 16

// member is one pod in one Service.
type member struct{ Namespace, Service, Pod string }

// memberOf gives a slice that somebody has emptied or edited to a member that does not want it, and so deletes it.
func memberOf(slice *discoveryv1.EndpointSlice) member {
	return member{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName], services.Target(slice).Name}
}

// Add registers the loop selection, which finds the pods of Services; endpoints, which writes their slices; and services, which reports mistakes.
func Add(env loop.Env) error {
	for name, index := range sliceIndexes {
		if err := env.Manager.GetFieldIndexer().IndexField(context.Background(), &discoveryv1.EndpointSlice{}, name, index); err != nil {
			return err
		}
	}
	c := cluster{env.Client, env.Holders, env.Args.AddressPreference}
	p, r := &publisher{Env: env, cluster: c}, newReviewer(env, c)
	// The queue is locked meanwhile, so this must not wait for a cache of slices that cannot be filled.
	order := &fairQueue{isUrgent: func(m member) bool { return p.count.Load() > 0 && p.withdraws(context.Background(), m) }}
	members, searches := loop.NewQueue(env, order), loop.NewQueue(env, &fairQueue{isUrgent: func(member) bool { return false }})
	s := searcher{c, members}
	podChanged := func(ctx context.Context, before, after *v1.Pod, q loop.Queue[member]) {
		rivals := c.rivals(ctx, before, after)
		p.queueSlicesOfPod(ctx, before, after, rivals, q)
		queueSearches(rivals, searches)
	}

	env.Metrics.Gauge("queue_depth", "Items that wait to be brought up to date.", prometheus.Labels{"loop": "removals"}, order.urgentLen)
	env.Metrics.Gauge("misconfigured_services", "Services with a mistake that keeps a port from being published.", nil, r.misconfigured)
	env.Metrics.Gauge("endpoint_slices", "EndpointSlices that the controller manages.", nil, func() int { return int(p.count.Load()) })

	// At the start, the slices and the Services give every key.
	return errors.Join(
		loop.Add(env, loop.Loop[member]{Name: "endpoints", Reconcile: p.Reconcile, Workers: workers, Queue: members, Sources: []source.TypedSource[member]{
			loop.Watch(env, &discoveryv1.EndpointSlice{}, p.sliceChanged),
			loop.WatchChanges(env, &v1.Pod{}, podChanged),
			loop.WatchChanges(env, &v1.Service{}, p.queueSlicesOfService),
		}}),
		loop.Add(env, loop.Loop[member]{Name: "selection", Reconcile: s.Reconcile, Workers: 2, Queue: searches, Sources: []source.TypedSource[member]{
			loop.Watch(env, &v1.Service{}, s.serviceChanged),
			loop.WatchChanges(env, &v1.Pod{}, s.podChanged),
			loop.WatchChanges(env, &v1.Node{}, s.nodeChanged),
		}}),
		loop.Add(env, loop.Loop[client.ObjectKey]{Name: "services", Reconcile: r.Reconcile, Sources: []source.TypedSource[client.ObjectKey]{
			loop.Watch(env, &v1.Service{}, r.serviceChanged),
			loop.WatchChanges(env, &v1.Pod{}, r.podChanged),
			loop.WatchChanges(env, &v1.Node{}, r.nodeChanged),
		}}),
	)
}
