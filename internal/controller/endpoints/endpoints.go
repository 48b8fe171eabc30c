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
	for _, index := range indexes {
		if err := env.Manager.GetFieldIndexer().IndexField(context.Background(), index.kind, index.name, index.values); err != nil {
			return err
		}
	}
	c := cluster{env.Client, env.Args.AddressPreference}
	s, p, r := searcher{c, make(chan member)}, &publisher{Env: env, cluster: c}, newReviewer(env, c)
	order := &fairQueue{isUrgent: func(m member) bool { return p.withdraws(context.Background(), m) }}

	env.Metrics.Gauge("queue_depth", "Items that wait to be brought up to date.", prometheus.Labels{"loop": "removals"}, order.urgentLen)
	env.Metrics.Gauge("misconfigured_services", "Services with a mistake that keeps a port from being published.", nil, r.misconfigured)
	env.Metrics.Gauge("endpoint_slices", "EndpointSlices that the controller manages.", nil, func() int { return int(p.count.Load()) })

	return errors.Join(
		loop.Add(env, loop.Loop[member]{Name: "endpoints", Reconcile: p.Reconcile, Workers: workers, Order: order, Sources: []source.TypedSource[member]{
			loop.Watch(env, &discoveryv1.EndpointSlice{}, p.sliceChanged),
			loop.Watch(env, &v1.Pod{}, p.queueSlicesOfPod),
			loop.Watch(env, &v1.Service{}, p.queueSlicesOfService),
			source.TypedFunc[member](s.deliver),
		}}),
		loop.Add(env, loop.Loop[member]{Name: "selection", Reconcile: s.Reconcile, Workers: 2, Order: &fairQueue{isUrgent: func(member) bool { return false }}, Sources: []source.TypedSource[member]{
			loop.Watch(env, &v1.Pod{}, s.podChanged),
			loop.Watch(env, &v1.Service{}, s.serviceChanged),
			loop.Watch(env, &v1.Node{}, s.nodeChanged),
		}}),
		loop.Add(env, loop.Loop[client.ObjectKey]{Name: "services", Reconcile: r.Reconcile, Sources: []source.TypedSource[client.ObjectKey]{
			loop.Watch(env, &v1.Service{}, r.serviceChanged),
			loop.Watch(env, &v1.Pod{}, r.podChanged),
			loop.Watch(env, &v1.Node{}, r.nodeChanged),
		}}),
	)
}
