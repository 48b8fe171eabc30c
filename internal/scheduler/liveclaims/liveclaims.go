// Package liveclaims owns the scheduler's copy of the claims that are in force.
//
// The controller writes and deletes claims. So that nothing depends on its being up, the scheduler honours
// a claim from the moment of the bind, writes it if the controller does not, and ignores one whose time is up.
package liveclaims

import (
	"cmp"
	"errors"
	"fmt"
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
	// reviews has the names whose claims may have expired, or may need writing.
	reviews workqueue.TypedDelayingInterface[types.NamespacedName]

	// editing is held from a change until Changed has returned, so that it sees changes in order.
	editing sync.Mutex
	entries map[types.NamespacedName]entry

	mu     sync.RWMutex // guards the rest
	err    error
	byName map[types.NamespacedName]*claims.Claim
	byNode map[string][]*claims.Claim
}

// entry is what is known under one pod's name.
type entry struct {
	// written is the HostPortClaim, and unwritten what that should say since the pod's last bind, and does not yet.
	written, unwritten *claims.Claim
	// lastSeen is when this process saw the pod go, or first missed it.
	lastSeen time.Time
}

// NewStore returns an empty store.
func NewStore(options Options) *Store {
	return &Store{
		Options: options, err: mirror.ErrNotServed,
		reviews: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Clock: options.Clock}),
		entries: map[types.NamespacedName]entry{}, byName: map[types.NamespacedName]*claims.Claim{}, byNode: map[string][]*claims.Claim{},
	}
}

// Err is not nil while there may be claims that the scheduler does not know. Any port could then be a claimed one.
func (s *Store) Err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err == nil || errors.Is(s.err, mirror.ErrNotServed) {
		return nil
	}
	return fmt.Errorf("the scheduler cannot read the HostPortClaim objects: %w", s.err)
}

// Off reports whether the cluster is known to have no claims.
func (s *Store) Off() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return errors.Is(s.err, mirror.ErrNotServed)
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
	s.mu.Lock()
	before := s.err
	if err == nil || before != nil || mirror.IsLasting(err) {
		s.err = err
	}
	s.mu.Unlock()
	switch {
	case err == nil && before != nil:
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
	s.edit(claims.NameOf(object), func(e *entry) {
		if e.written = claims.Read(object); e.written.KeepsSame(e.unwritten) {
			e.unwritten = nil
		}
	})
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
	if after == nil || before != nil && before.Spec.NodeName == after.Spec.NodeName {
		return
	}
	s.edit(claims.NameOf(after), func(e *entry) {
		if wanted := claims.For(after, claims.DefaultTerms); wanted != nil && !s.Off() {
			if e.unwritten = nil; e.written != nil {
				wanted.Terms = e.written.Terms
			}
			if !wanted.KeepsSame(e.written) {
				e.unwritten = wanted
			}
		}
	})
}

// claim returns the newer of the two, or nil.
func (e *entry) claim() *claims.Claim { return cmp.Or(e.unwritten, e.written) }

// edit changes the entry of a name, and then works out whether its claim is in force.
func (s *Store) edit(name types.NamespacedName, change func(*entry)) {
	s.editing.Lock()
	defer s.editing.Unlock()
	e, existed := s.entries[name]
	if change(&e); !existed && e.claim() == nil {
		return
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
	if !c.InForce(pod, e.lastSeen, now) {
		e.unwritten = nil
		return nil
	}
	if e.unwritten != nil {
		s.reviews.AddAfter(name, writeAfter)
	}
	if c.StandingOf(pod) == claims.Away {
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
