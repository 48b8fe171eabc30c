package state

import (
	"context"
	"errors"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/informer"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/scheduler/wakeup"
)

// This file follows the changes for which the scheduling queue has no event, and cleans up after deletions.
// Its handlers run in no order with the scheduler's own, so none of them may make a port look free.

func (s *State) watchPods(ctx context.Context) error {
	handler, err := s.host.Informers.Core().V1().Pods().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Pod) {
		s.Claims.PodChanged(before, after)
		s.foreign.PodChanged(before, after)
		s.Endpoints.PodChanged(before, after)
		if ended := s.Groups.PodChanged(before, after); ended != nil {
			s.wake(s.Wakeup.GroupsEnded(before.Namespace, ended))
		}
		s.latecomers.PodChanged(before, after)
		s.agents.PodChanged(before, after)
		switch {
		case before == nil:
		case after == nil || after.UID != before.UID:
			s.Ports.PodLeft(before)
			s.triedHome.Delete(before.UID)
			s.rolledBack.Delete(before.UID)
			s.ungated.Delete(before.UID)
		case len(before.Spec.SchedulingGates) > 0 && len(after.Spec.SchedulingGates) == 0 && s.Claims.Of(claims.NameOf(after)) != nil:
			s.ungated.Store(after.UID, s.host.Clock.Now())
		default:
			s.wake(s.Wakeup.NomineeChanged(before, after))
		}
	}))
	if err == nil && s.host.Config != nil {
		s.firstLists = append(s.firstLists, sync.OnceFunc(func() { cache.WaitForCacheSync(ctx.Done(), handler.HasSynced) }))
		go s.latecomers.Run(ctx, handler.HasSynced)
	}
	return err
}

func (s *State) watchNodes() error {
	core := s.host.Informers.Core().V1()
	_, nodeErr := core.Nodes().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Node) {
		s.foreign.NodeChanged(before, after)
		if before == nil {
			return
		}
		if claims.IsLeaving(after) {
			for _, c := range s.Claims.OnNode(before.Name) {
				s.alarms.Add(c.NamespacedName)
			}
		}
		if after == nil {
			s.Ports.Prune()
		} else {
			s.wake(s.Wakeup.AddressesChanged(before, after))
		}
	}))
	_, namespaceErr := core.Namespaces().Informer().AddEventHandler(informer.OnChange(func(before, after *v1.Namespace) {
		s.wake(s.Wakeup.NamespaceChanged(before, after))
	}))
	return errors.Join(nodeErr, namespaceErr)
}

// run starts the work in the background that needs no API server of its own.
func (s *State) run(ctx context.Context) {
	go s.Endpoints.Run(ctx)
	go s.Searcher.Run(ctx)
	context.AfterFunc(ctx, s.alarms.ShutDown)
	go func() {
		for name, stop := s.alarms.Get(); !stop; name, stop = s.alarms.Get() {
			if pod := s.pods.Get(name); pod != nil && pod.Spec.NodeName == "" {
				s.retry([]*v1.Pod{pod})
			}
			s.alarms.Done(name)
		}
	}()
}

// wake retries the unbound pods with ports that a change concerns.
func (s *State) wake(concerns wakeup.Concerns) {
	if concerns != nil && s.scheduling.Load() {
		s.retry(slices.DeleteFunc(s.pods.Unbound(), func(pod *v1.Pod) bool { return s.profiles[pod.Spec.SchedulerName] == nil || !concerns(pod) }))
	}
}

func (s *State) retry(pods []*v1.Pod) {
	// Before the first cycle no pod has been refused, and the scheduler may have no queue yet.
	if len(pods) == 0 || !s.scheduling.Load() {
		return
	}
	byUID := make(map[string]*v1.Pod, len(pods))
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	s.host.Activate(s.logger, byUID)
}

// RetryIfAddressesChanged closes a race. The handler above may wake a pod for a new address before
// the scheduler's own has updated the node. The pod is then refused again, and no event follows.
func (s *State) RetryIfAddressesChanged(pod *v1.Pod, seen *v1.Node) {
	if live := s.node(seen.Name); live != nil && !slices.Equal(live.Status.Addresses, seen.Status.Addresses) {
		s.retry([]*v1.Pod{pod})
	}
}
