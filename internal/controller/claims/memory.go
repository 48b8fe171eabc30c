package claims

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// notes are what this process has seen under one name. Objects have their times only in whole seconds.
type notes struct {
	// created is when this process wrote the claim first.
	created time.Time
	// lastSeen is when it last knew the pod to be there.
	lastSeen time.Time
	// holder is the last bound pod that had the claim.
	holder types.UID
}

// memory has the notes of each name that has a claim, or a pod that should have one.
type memory struct {
	mu    sync.Mutex
	notes map[types.NamespacedName]notes
}

func (m *memory) of(name types.NamespacedName) notes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[name]
}

func (m *memory) update(name types.NamespacedName, change func(*notes)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes == nil {
		m.notes = map[types.NamespacedName]notes{}
	}
	n := m.notes[name]
	change(&n)
	m.notes[name] = n
}

func (m *memory) forget(name types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, name)
}
