package livepools

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	// firstReadTimeout bounds how long the first read of the pools can hold up scheduling.
	firstReadTimeout = 10 * time.Second
	// restoreTime is how long the built-in pool stays closed after the CRD was last
	// missing. A CRD returns empty, and the pools that are restored with it come first.
	restoreTime = 30 * time.Second
)

var errNotRead = errors.New("the API server has not listed them yet")

// state decides which pools serve, from what has been read and what has failed.
type state struct {
	logger    klog.Logger
	nodePorts portset.Set
	changed   func(before, after *pools.Table)

	awaitFirstRead, endFirstRead func()

	mu      sync.Mutex // guards the rest
	table   *pools.Table
	err     error                    // of the last read
	objects []*v1alpha1.HostPortPool // of the last read that succeeded
	crd     types.UID                // empty if unknown
	// builtInReplaced says that an object has the built-in pool's name or ports.
	builtInReplaced bool
	// replacementLost says that such an object went with the CRD, and none has come back.
	replacementLost bool
	crdLastMissing  time.Time
}

func newState(logger klog.Logger, nodePorts portset.Set, changed func(before, after *pools.Table)) *state {
	done := make(chan struct{})
	return &state{
		logger: logger, nodePorts: nodePorts, changed: changed,
		table: pools.Unavailable(errNotRead), err: errNotRead,
		endFirstRead: sync.OnceFunc(func() { close(done) }),
		awaitFirstRead: sync.OnceFunc(func() {
			select {
			case <-done:
			case <-time.After(firstReadTimeout):
			}
		}),
	}
}

// Table returns the pools as they are now. The pointer changes only when they do.
// The first call waits for the first read, so that no pod is refused just for being early.
func (s *state) Table() *pools.Table {
	s.awaitFirstRead()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table
}

// Objects returns the objects that Table is made from. The caller must not change them.
func (s *state) Objects() []*v1alpha1.HostPortPool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table.Err() != nil {
		return nil
	}
	return s.objects
}

// servingObjects returns the serving pools other than the built-in one, and false while the pools cannot be read.
func (s *state) servingObjects() ([]*pools.Pool, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := s.table
	if !s.builtInReplaced {
		table = table.Without(config.DefaultPool().Name)
	}
	return table.Serving(), table.Err() == nil
}

// Err returns the error of the last attempt to read the pools.
func (s *state) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// anyDeleted reports whether an object of the last read is missing from objects.
func (s *state) anyDeleted(objects []*v1alpha1.HostPortPool) bool {
	now := generations(objects)
	return slices.ContainsFunc(s.Objects(), func(o *v1alpha1.HostPortPool) bool {
		_, exists := now[o.UID]
		return !exists
	})
}

// sawCRD notices a CRD that was deleted and created again between two reads.
func (s *state) sawCRD(uid types.UID) {
	s.mu.Lock()
	replaced := s.crd != "" && uid != "" && s.crd != uid
	s.crd = uid
	s.mu.Unlock()
	if replaced {
		s.failed(pools.ErrNoCRD)
	}
}

// read takes the complete list of objects.
func (s *state) read(objects []*v1alpha1.HostPortPool) {
	s.update(func() {
		if s.err != nil {
			s.logger.Info("Read the host port pools", "objects", len(objects))
		}
		same := s.table.Err() == nil && maps.Equal(generations(s.objects), generations(objects))
		if s.objects, s.err = objects, nil; !same {
			s.rebuild()
		}
	})
}

// failed takes the error of a read. The last pools outlast an API server in trouble,
// but not a missing CRD or a refusal, which last until someone acts.
func (s *state) failed(err error) {
	s.update(func() {
		noCRD := errors.Is(err, pools.ErrNoCRD)
		if noCRD {
			s.crd, s.crdLastMissing = "", time.Now()
			s.replacementLost = s.replacementLost || s.builtInReplaced
		}
		if s.err != nil && s.err.Error() == err.Error() {
			return
		}
		s.logger.Error(err, "Cannot read the host port pools")
		if s.err = err; noCRD || apierrors.IsForbidden(err) || errors.Is(s.table.Err(), errNotRead) {
			s.table = pools.Unavailable(err)
		}
	})
}

// update makes a change under the lock, and then announces any new table.
func (s *state) update(change func()) {
	s.mu.Lock()
	before := s.table
	change()
	after := s.table
	s.mu.Unlock()
	s.endFirstRead()
	if after != before {
		s.changed(before, after)
	}
}

// rebuild makes the table from the objects. The caller holds the lock.
func (s *state) rebuild() {
	builtIn := config.DefaultPool().Name
	s.table = pools.FromObjects(s.objects, s.nodePorts)
	s.builtInReplaced = s.table.Get(builtIn) == nil || slices.ContainsFunc(s.objects, func(o *v1alpha1.HostPortPool) bool { return o.Name == builtIn })
	switch remaining := time.Until(s.crdLastMissing.Add(restoreTime)); {
	case s.builtInReplaced:
		s.replacementLost = false
	case s.replacementLost:
		s.logger.Info("The built-in pool stays closed, because the HostPortPool that replaced it was deleted with the CRD: create that pool again")
		s.table = s.table.Without(builtIn)
	case remaining > 0:
		s.logger.Info("The built-in pool stays closed while pools are restored", "remaining", remaining)
		s.table = s.table.Without(builtIn)
		closed := s.table
		time.AfterFunc(remaining, func() {
			s.update(func() {
				if s.table == closed {
					s.rebuild()
				}
			})
		})
	}
}

// generations identifies the objects' specs: a write to the status leaves it the same.
func generations(objects []*v1alpha1.HostPortPool) map[types.UID]int64 {
	byUID := make(map[types.UID]int64, len(objects))
	for _, object := range objects {
		byUID[object.UID] = object.Generation
	}
	return byUID
}
