// Package livepools owns the scheduler's copy of the HostPortPool objects.
//
// Pools decide who may have which ports, so their loss must open nothing. While
// they cannot be read no pool serves, and only pods with requests wait.
package livepools

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Store turns the objects into the table of the pools that serve.
type Store struct {
	args    *config.HostPortsArgs
	changed func(before, after *pools.Table)
	table   atomic.Pointer[pools.Table]

	mu      sync.Mutex // is held from a change until it has been announced
	objects map[string]*v1alpha1.HostPortPool
}

// NewStore returns a store in which no pool serves until it is told of a list. changed is called after Table has changed.
func NewStore(args *config.HostPortsArgs, changed func(before, after *pools.Table)) *Store {
	s := &Store{args: args, changed: changed, objects: map[string]*v1alpha1.HostPortPool{}}
	s.table.Store(pools.Unavailable(mirror.ErrNotListed))
	return s
}

// Table returns the pools as they are now. The pointer changes only when they do.
func (s *Store) Table() *pools.Table { return s.table.Load() }

// Put takes a new or changed object.
func (s *Store) Put(pool *v1alpha1.HostPortPool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.objects[pool.Name]
	s.objects[pool.Name] = pool
	// A write to the status leaves the generation as it is.
	if s.Table().Err() == nil && (before == nil || before.UID != pool.UID || before.Generation != pool.Generation) {
		s.rebuild()
	}
}

// Remove takes the name of a deleted object.
func (s *Store) Remove(name cache.ObjectName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, name.Name)
	if s.Table().Err() == nil {
		s.rebuild()
	}
}

// Attempted takes the outcome of a list.
func (s *Store) Attempted(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lasting, current := mirror.IsLasting(err), s.Table().Err()
	if errors.Is(err, mirror.ErrNotServed) {
		err = pools.ErrNoCRD
	}
	switch {
	case err == nil && current != nil:
		s.rebuild()
	case err != nil && current == nil && lasting, err != nil && current != nil && err.Error() != current.Error():
		s.set(pools.Unavailable(err))
	}
}

func (s *Store) rebuild() { s.set(pools.New(s.args, slices.Collect(maps.Values(s.objects)))) }

func (s *Store) set(table *pools.Table) { s.changed(s.table.Swap(table), table) }
