package state

import (
	"context"
	"errors"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/internal/scheduler/liveclaims"
	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// This file follows the resources that the scheduler itself does not read.

// follow waits for the profiles, because the pod handlers have to know which pods are ours.
func (s *State) follow(ctx context.Context) error {
	if s.host.Config == nil {
		return s.watchPods(ctx)
	}
	api, err := client.New(s.host.Config)
	if err != nil {
		return err
	}
	s.Claims.Attempted(mirror.ErrNotListed)
	s.Endpoints.Set(mirror.ErrNotListed)
	slices := discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	// Whether a claim is in force depends on its pod, so the pods come first.
	podsListed := s.host.Informers.Core().V1().Pods().Informer().HasSynced
	s.firstLists = append(s.firstLists,
		mirror.Source[v1alpha1.HostPortClaim, *v1alpha1.HostPortClaimList]{
			Resource: v1alpha1.HostPortClaims, CRD: v1alpha1.HostPortClaims, Client: api.Claims(metav1.NamespaceAll), Discovery: s.host.Client.Discovery(),
			Put: s.Claims.Put, Remove: s.Claims.Remove,
			Attempted: func(err error) {
				s.Claims.Attempted(err)
				metrics.Read(v1alpha1.HostPortClaims.Resource, err)
			},
		}.Follow(ctx, podsListed),
		mirror.Source[discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList]{
			// That CRD comes with the chart, and so do the controller and the right to its slices.
			Resource: slices, CRD: v1alpha1.HostPortLeaders, LabelSelector: services.OurSlices,
			Client: s.host.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceAll), Discovery: s.host.Client.Discovery(),
			Put: s.Endpoints.Put, Remove: s.Endpoints.Remove,
			Attempted: func(err error) {
				s.Endpoints.Set(err)
				metrics.Read(slices.Resource, err)
			},
		}.Follow(ctx, podsListed))
	go s.Claims.Run(ctx, liveclaims.Writer(api))
	return s.watchPods(ctx)
}

// followPools returns the profile's pools as they are at each call.
func (p *Profile) followPools(ctx context.Context) (func() *pools.Table, error) {
	if p.host.Config == nil {
		return nil, errors.New("poolSource API needs an API server, and this framework has no kubeconfig")
	}
	api, err := client.New(p.host.Config)
	if err != nil {
		return nil, err
	}
	store := livepools.NewStore(p.args, func(before, after *pools.Table) {
		p.exportPools(before, after)
		p.wake(p.Wakeup.PoolsChanged(before, after))
	})
	p.firstLists = append(p.firstLists, mirror.Source[v1alpha1.HostPortPool, *v1alpha1.HostPortPoolList]{
		Resource: v1alpha1.HostPortPools, CRD: v1alpha1.HostPortPools, Client: api.Pools(), Discovery: p.host.Client.Discovery(),
		Put: store.Put, Remove: store.Remove,
		Attempted: func(err error) {
			store.Attempted(err)
			metrics.PoolsRead(p.SchedulerName, err)
		},
	}.Follow(ctx, p.host.Informers.Core().V1().Namespaces().Informer().HasSynced))
	return store.Table, nil
}
