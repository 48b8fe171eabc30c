// Package liveclaims owns the scheduler's copy of the claims that are in force.
//
// The controller writes and deletes claims. So that nothing depends on its being up, the scheduler honours
// a claim from the moment of the bind, writes it if the controller does not, and ignores one whose time is up.
package liveclaims

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Options are what a store needs of the scheduler.
type Options struct {
	Clock clock.WithTicker
	// Pod returns the unfinished pod of a name, or nil.
	Pod func(types.NamespacedName) *v1.Pod
	// Changed gets nil as before for a claim that has come into force, and as after for one that has ended.
	Changed func(before, after *claims.Claim)
	// Readable says that the claims have been listed, for the first time or after a failure.
	Readable func()
}

// Store has the claims that are in force. A new one says that claims are off.
type Store struct {
	Options
	*mirror.Status
	// reviews has the names whose claims may have expired, or may need writing.
	reviews workqueue.TypedDelayingInterface[types.NamespacedName]

	// editing is held from a change until Changed has returned, so that it sees changes in order.
	editing sync.Mutex
	entries map[types.NamespacedName]entry

	mu     sync.RWMutex // guards the rest
	byName map[types.NamespacedName]*claims.Claim
	byNode map[string][]*claims.Claim
}

// entry is what is known under one pod's name.
type entry struct {
	// written is the HostPortClaim, and unwritten what that should say since the pod's last bind, and does not yet.
	written, unwritten *claims.Claim
	// sending is what it should say if the bind in flight commits.
	sending *claims.Claim
	// lastSeen is when this process saw the pod go, or first missed it.
	lastSeen time.Time
	// boundAt is when it learnt of the bind that unwritten is for.
	boundAt time.Time
	// inUse says that the pod was there when the claim was last judged.
	inUse bool
}

// NewStore returns an empty store.
func NewStore(options Options) *Store {
	return &Store{
		Options: options, Status: mirror.NewStatus("the HostPortClaim objects"),
		reviews: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Clock: options.Clock}),
		entries: map[types.NamespacedName]entry{}, byName: map[types.NamespacedName]*claims.Claim{}, byNode: map[string][]*claims.Claim{},
	}
}

// Of returns the claim of the pod with this name, or nil.
func (s *Store) Of(pod types.NamespacedName) *claims.Claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[pod]
}

// OnNode returns a node's claims, in the order of their names. The caller must not change the slice.
func (s *Store) OnNode(node string) []*claims.Claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byNode[node]
}

// Attempted takes the outcome of a list. mirror.ErrNotListed says that the first is yet to come.
func (s *Store) Attempted(err error) {
	switch {
	case s.Set(err):
		s.Readable()
	case errors.Is(err, mirror.ErrNotServed):
		for _, name := range s.names() {
			s.edit(name, func(e *entry) { *e = entry{} })
		}
	}
}

func (s *Store) names() []types.NamespacedName {
	s.editing.Lock()
	defer s.editing.Unlock()
	return slices.Collect(maps.Keys(s.entries))
}

// Put takes a new or changed object.
func (s *Store) Put(object *v1alpha1.HostPortClaim) {
	s.edit(claims.NameOf(object), func(e *entry) { e.written = claims.Read(object) })
}

// Remove takes the name of a deleted object.
func (s *Store) Remove(name cache.ObjectName) {
	s.edit(name.AsNamespacedName(), func(e *entry) { e.written = nil })
}

// PodChanged takes every event of the pod informer, from its first list on.
func (s *Store) PodChanged(before, after *v1.Pod) {
	if before != nil && (after == nil || after.UID != before.UID) {
		s.edit(claims.NameOf(before), func(e *entry) {
			if c := e.claim(); c != nil && c.StandingOf(before) == claims.InUse {
				e.lastSeen = s.Clock.Now()
			}
		})
		before = nil
	}
	switch {
	case after == nil:
	case before == nil || before.Spec.NodeName != after.Spec.NodeName:
		s.edit(claims.NameOf(after), func(e *entry) { s.expect(e, s.claimFor(e, after)) })
	case after.Spec.NodeName == "" && !podports.SameRequests(before, after):
		s.edit(claims.NameOf(after), func(*entry) {})
	}
}

// Binding takes a pod as it will be if the bind that is about to be sent commits, and keeps its ports from now on.
// The pod could otherwise run and be deleted before either the reply or the watch has shown the bind.
func (s *Store) Binding(pod *v1.Pod) (settle func(bound bool)) {
	var sending *claims.Claim
	s.edit(claims.NameOf(pod), func(e *entry) {
		// A pod that was deleted while it waited for its bind cannot be bound, and its name may have a new claim by now.
		if live := s.Pod(claims.NameOf(pod)); live != nil && live.UID == pod.UID {
			sending = s.claimFor(e, pod)
			e.sending = sending
		}
	})
	return func(bound bool) {
		s.edit(claims.NameOf(pod), func(e *entry) {
			if e.sending != sending {
				return // a later pod of this name is being bound
			}
			if e.sending = nil; bound {
				s.expect(e, sending)
			}
		})
	}
}

// claimFor returns the claim that a pod should have, or nil unless it is bound and keeps ports.
func (s *Store) claimFor(e *entry, pod *v1.Pod) *claims.Claim {
	wanted := claims.For(pod, claims.DefaultTerms)
	if wanted == nil || s.Off() {
		return nil
	}
	if e.written != nil {
		wanted.Terms = e.written.Terms
	}
	return wanted
}

// expect notes what the HostPortClaim should say after a bind. wanted may be nil.
func (s *Store) expect(e *entry, wanted *claims.Claim) {
	if wanted != nil {
		e.unwritten, e.boundAt = wanted, s.Clock.Now()
	}
}

// isWritten reports whether the HostPortClaim shows the last bind. One that says the pod has been away
// since before it does not: the controller would go on counting that absence, and delete the claim too soon.
func (e *entry) isWritten() bool {
	return e.written != nil && e.written.KeepsSame(e.unwritten) && (e.written.AwaySince.IsZero() || !e.written.AwaySince.Before(e.boundAt.Truncate(time.Second)))
}

// claim returns the one that counts, or nil. A bind that may yet fail does not displace an earlier claim.
func (e *entry) claim() *claims.Claim { return cmp.Or(e.unwritten, e.written, e.sending) }

// edit changes the entry of a name, and then works out whether its claim is in force.
func (s *Store) edit(name types.NamespacedName, change func(*entry)) {
	s.editing.Lock()
	defer s.editing.Unlock()
	e, existed := s.entries[name]
	if change(&e); !existed && e.claim() == nil {
		return
	}
	if e.isWritten() {
		e.unwritten = nil
	}
	inForce := s.judge(name, &e)
	if delete(s.entries, name); e.claim() != nil {
		s.entries[name] = e
	}
	if before := s.publish(name, inForce); !before.KeepsSame(inForce) {
		s.Changed(before, inForce)
	}
}

// judge returns the entry's claim if that is in force, and has it reviewed when that may change.
func (s *Store) judge(name types.NamespacedName, e *entry) *claims.Claim {
	c, pod, now := e.claim(), s.Pod(name), s.Clock.Now()
	if c == nil {
		return nil
	}
	// The informer shows that a pod has gone before PodChanged is told.
	standing := c.StandingOf(pod)
	if e.inUse && standing != claims.InUse {
		e.lastSeen = now
	}
	e.inUse = standing == claims.InUse
	if !c.InForce(pod, e.lastSeen, now) {
		e.unwritten = nil
		return nil
	}
	if e.unwritten != nil {
		s.reviews.AddAfter(name, writeAfter)
	}
	if standing == claims.Away {
		if e.lastSeen.IsZero() && c.AwaySince.IsZero() {
			e.lastSeen = now
		}
		s.reviews.AddAfter(name, c.Expiry(e.lastSeen).Sub(now))
	}
	return c
}

// publish makes a claim, or nil, the one in force under a name, and returns the one that was.
func (s *Store) publish(name types.NamespacedName, after *claims.Claim) (before *claims.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before = s.byName[name]; before != nil {
		delete(s.byName, name)
		s.byNode[before.Node] = slices.DeleteFunc(slices.Clone(s.byNode[before.Node]), func(c *claims.Claim) bool { return c == before })
		if len(s.byNode[before.Node]) == 0 {
			delete(s.byNode, before.Node)
		}
	}
	if after != nil {
		onNode := slices.Clip(s.byNode[after.Node])
		i, _ := slices.BinarySearchFunc(onNode, after, func(a, b *claims.Claim) int { return strings.Compare(a.String(), b.String()) })
		s.byName[name], s.byNode[after.Node] = after, slices.Insert(onNode, i, after)
	}
	return before
}
