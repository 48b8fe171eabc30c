package staleslices

import (
	"context"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// settleTime is how long the nodes' proxies get to follow a slice's deletion. By default kube-proxy writes its rules
// at most once a second, and a pod can be listening sooner than that after its bind.
const settleTime = 3 * time.Second

// settling has the slices that were deleted less than settleTime ago, oldest first.
type settling struct {
	clock     clock.Clock
	mu        sync.Mutex
	deletions []deletion
}

type deletion struct {
	slice   *discoveryv1.EndpointSlice
	settled time.Time
}

func (s *settling) add(slice *discoveryv1.EndpointSlice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	for len(s.deletions) > 0 && now.After(s.deletions[0].settled) {
		s.deletions = s.deletions[1:]
	}
	s.deletions = append(s.deletions, deletion{slice, now.Add(settleTime)})
}

// remaining returns how long a proxy may still send traffic to one of the ports on the node.
func (s *settling) remaining(node string, ports []podports.Holding) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	for _, d := range slices.Backward(s.deletions) {
		if !d.settled.After(now) {
			break
		}
		if nodeOf(d.slice) == node && leadsTo(d.slice, ports) {
			return d.settled.Sub(now)
		}
	}
	return 0
}

func (s *settling) wait(ctx context.Context, node string, ports []podports.Holding) error {
	remaining := s.remaining(node, ports)
	if remaining == 0 {
		return nil
	}
	select {
	case <-s.clock.After(remaining):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func leadsTo(slice *discoveryv1.EndpointSlice, ports []podports.Holding) bool {
	return slices.ContainsFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
		return slices.ContainsFunc(ports, services.PortOf(port).Overlaps)
	})
}
