// Package fence keeps one scheduler process from binding behind another's back,
// which Kubernetes' leader election does not. It has two halves: a leader starts
// no bind once its lease may have run out (Lease), and a successor kills the
// binds that are already on their way before it reads the pods (TakeOver).
package fence

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// Lease is a leader election lock that knows until when it is surely held.
type Lease struct {
	resourcelock.Interface

	renewDeadline time.Duration
	clock         clock.PassiveClock
	heldUntil     atomic.Pointer[time.Time]
}

// NewLease wraps the lock that the elector is going to use.
func NewLease(lock resourcelock.Interface, renewDeadline time.Duration, clock clock.PassiveClock) *Lease {
	return &Lease{Interface: lock, renewDeadline: renewDeadline, clock: clock}
}

// Holder returns this process's identity, or an error if another may have taken the lease.
func (l *Lease) Holder() (string, error) {
	if until := l.heldUntil.Load(); until == nil || !l.clock.Now().Before(*until) {
		return "", errors.New("this scheduler's lease may have run out")
	}
	return l.Identity(), nil
}

// Get implements resourcelock.Interface.
func (l *Lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() {
		l.heldUntil.Store(nil)
	}
	return record, raw, err
}

// Create implements resourcelock.Interface.
func (l *Lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

// Update implements resourcelock.Interface.
func (l *Lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *Lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if record.HolderIdentity != l.Identity() { // a release
		l.heldUntil.Store(nil)
		return write(ctx, record)
	}
	// Counted from before the request, since a standby counts from when it sees the write.
	until := l.clock.Now().Add(min(l.renewDeadline, time.Duration(record.LeaseDurationSeconds)*time.Second))
	err := write(ctx, record)
	if err == nil {
		l.heldUntil.Store(&until)
	}
	return err
}
