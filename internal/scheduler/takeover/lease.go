package takeover

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

const pollInterval = 50 * time.Millisecond

// Lease is a leader election lock that knows until when it is surely held.
type Lease struct {
	resourcelock.Interface

	renewDeadline time.Duration
	clock         clock.PassiveClock
	electing      atomic.Bool // the elector has asked for the lease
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

// awaitTurn returns nil half a second after this process has come to lead.
func (l *Lease) awaitTurn(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return l.heldUntil.Load() != nil, nil })
	if err == nil {
		time.Sleep(500 * time.Millisecond)
	}
	return err
}

// Get implements resourcelock.Interface.
func (l *Lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	l.electing.Store(true)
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
