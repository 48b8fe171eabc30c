package liveclaims

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// firstReadTimeout bounds how long the first list of the claims can hold up pods without ports.
const firstReadTimeout = 10 * time.Second

// Handlers are called after the store has changed, with no lock held.
type Handlers struct {
	// Changed gets nil as before for a claim that has come into force, and as after for one that has ended.
	Changed func(before, after *claims.Claim)
	// TurnedOn says that claims have been listed, for the first time or after they were off.
	TurnedOn func()
}

// Store has the claims that are in force. A new one has none, and says that claims are off.
type Store struct {
	handlers Handlers
	clock    clock.PassiveClock

	awaitFirstRead, endFirstRead func()

	// writing is held from a change until its handler has returned, so that handlers see changes in order.
	writing sync.Mutex
	mu      sync.RWMutex // guards the rest, which is changed only under both
	on      bool
	err     error
	byName  map[types.NamespacedName]*entry
	byNode  map[string][]*claims.Claim
}

type entry struct {
	*claims.Claim
	// missedSince is when the pod was first found away: by the controller, or by this process if that is down.
	missedSince time.Time
	expired     bool
}

// NewStore returns an empty store.
func NewStore(clock clock.PassiveClock, handlers Handlers) *Store {
	return &Store{handlers: handlers, clock: clock, awaitFirstRead: func() {}, byName: map[types.NamespacedName]*entry{}, byNode: map[string][]*claims.Claim{}}
}

// expectFirstRead makes Await wait for the first list, so that no pod is refused just for being early.
func (s *Store) expectFirstRead() {
	done := make(chan struct{})
	s.err, s.endFirstRead = errors.New("the API server has not listed them yet"), sync.OnceFunc(func() { close(done) })
	s.awaitFirstRead = sync.OnceFunc(func() {
		select {
		case <-done:
		case <-time.After(firstReadTimeout):
		}
	})
}

// Await returns once the first attempt to list the claims has ended. It fails until the
// claims have been read or found to be off, since any port could be a claimed one.
func (s *Store) Await() error {
	s.awaitFirstRead()
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err != nil {
		return fmt.Errorf("reading the HostPortClaim objects: %w", s.err)
	}
	return nil
}

// Off reports whether the cluster is known to have no claims that this scheduler can read.
func (s *Store) Off() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return !s.on && s.err == nil
}

// Of returns the claim of the pod with this name, or nil.
func (s *Store) Of(pod types.NamespacedName) *claims.Claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[pod].inForce()
}

// OnNode returns a node's claims, in the order of their names. The caller must not change the slice.
func (s *Store) OnNode(node string) []*claims.Claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byNode[node]
}

func (e *entry) inForce() *claims.Claim {
	if e == nil || e.expired {
		return nil
	}
	return e.Claim
}

func nameOf(object *v1alpha1.HostPortClaim) types.NamespacedName {
	return types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
}

func (s *Store) put(object *v1alpha1.HostPortClaim) {
	c := claims.Read(object)
	if c == nil {
		s.remove(nameOf(object))
		return
	}
	s.edit(c.NamespacedName, func(old *entry) *entry {
		if old != nil && old.Node == c.Node && slices.Equal(old.Ports, c.Ports) {
			return &entry{c, old.missedSince, old.expired} // listing it again does not renew it
		}
		return &entry{Claim: c, missedSince: c.AwaySince}
	})
}

func (s *Store) remove(name types.NamespacedName) { s.edit(name, func(*entry) *entry { return nil }) }

func (s *Store) replace(objects []*v1alpha1.HostPortClaim) {
	s.mu.RLock()
	gone := maps.Clone(s.byName)
	s.mu.RUnlock()
	for _, object := range objects {
		delete(gone, nameOf(object))
		s.put(object)
	}
	for name := range gone {
		s.remove(name)
	}
	s.mu.Lock()
	wasOn := s.on
	s.on, s.err = true, nil
	s.mu.Unlock()
	if s.endFirstRead(); !wasOn {
		s.handlers.TurnedOn()
	}
}

// failed keeps the claims that were last read. They still expire.
func (s *Store) failed(err error, off bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if off {
		s.on, s.err = false, nil
	} else if s.err != nil {
		s.err = err
	}
	s.endFirstRead()
}

// expire ends the claims whose pods have been away for too long. The controller
// deletes those, but a port must not stay kept for good while it is down.
func (s *Store) expire(isUsed func(*claims.Claim) bool) {
	now := s.clock.Now()
	review := func(e entry) entry {
		if isUsed(e.Claim) {
			return entry{Claim: e.Claim}
		}
		if e.missedSince.IsZero() {
			e.missedSince = now
		}
		e.expired = now.Sub(e.missedSince) >= e.TTL
		return e
	}
	var outdated []types.NamespacedName
	s.mu.RLock()
	for name, e := range s.byName {
		if review(*e) != *e {
			outdated = append(outdated, name)
		}
	}
	s.mu.RUnlock()
	for _, name := range outdated {
		s.edit(name, func(e *entry) *entry {
			if e == nil {
				return nil
			}
			return new(review(*e))
		})
	}
}

// edit replaces the entry of that name, or with nil removes it.
func (s *Store) edit(name types.NamespacedName, change func(*entry) *entry) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	old := s.byName[name]
	next := change(old)
	if delete(s.byName, name); next != nil {
		s.byName[name] = next
	}
	before, after := old.inForce(), next.inForce()
	if before != nil {
		s.byNode[before.Node] = slices.DeleteFunc(slices.Clone(s.byNode[before.Node]), func(c *claims.Claim) bool { return c == before })
		if len(s.byNode[before.Node]) == 0 {
			delete(s.byNode, before.Node)
		}
	}
	if after != nil {
		onNode := slices.Clip(s.byNode[after.Node])
		i, _ := slices.BinarySearchFunc(onNode, after, func(a, b *claims.Claim) int { return strings.Compare(a.String(), b.String()) })
		s.byNode[after.Node] = slices.Insert(onNode, i, after)
	}
	s.mu.Unlock()
	if (before == nil) != (after == nil) || before != nil && (before.Node != after.Node || !slices.Equal(before.Ports, after.Ports)) {
		s.handlers.Changed(before, after)
	}
}
