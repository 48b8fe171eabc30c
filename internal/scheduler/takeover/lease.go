package takeover

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

type record = resourcelock.LeaderElectionRecord

// Lease is a leader election lock that knows when this process may start to send
// Bindings, and when it must stop. A leader stops renewDeadline after it sent its
// last successful renewal. So its successor, however it came by the lease, waits
// that long from a moment when no more renewals could succeed.
type Lease struct {
	resourcelock.Interface

	renewDeadline time.Duration
	clock         clock.PassiveClock
	electing      atomic.Bool // the elector has begun
	heldUntil     atomic.Pointer[time.Time]
	elected       chan struct{} // closed once turn is set

	// The elector makes one call at a time, and only its calls write these.
	previous *record   // the record that this process would replace, if it knows of one
	seenAt   time.Time // when previous was first read
	turn     time.Time // when every predecessor has stopped; zero until this process leads
	deposed  bool
}

// NewLease wraps the lock that the elector is going to use.
func NewLease(lock resourcelock.Interface, renewDeadline time.Duration, clock clock.PassiveClock) *Lease {
	return &Lease{Interface: lock, renewDeadline: renewDeadline, clock: clock, elected: make(chan struct{})}
}

// Holder returns this process's identity, or an error if another may have taken the lease.
func (l *Lease) Holder() (string, error) {
	if until := l.heldUntil.Load(); until == nil || !l.clock.Now().Before(*until) {
		return "", errors.New("this scheduler's lease may have run out")
	}
	return l.Identity(), nil
}

// awaitTurn returns once this process has been elected and no predecessor sends
// Bindings any more. It fails only when ctx ends.
func (l *Lease) awaitTurn(ctx context.Context) error {
	select {
	case <-l.elected:
	case <-ctx.Done():
		return ctx.Err()
	}
	if rest := l.turn.Sub(l.clock.Now()); rest > 0 {
		klog.FromContext(ctx).Info("Waiting for any earlier leader to stop, since the lease was neither released nor seen to expire", "duration", rest)
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Get implements resourcelock.Interface.
func (l *Lease) Get(ctx context.Context) (*record, []byte, error) {
	l.electing.Store(true)
	current, raw, err := l.Interface.Get(ctx)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
	case err == nil && current.HolderIdentity == l.Identity():
		l.previous = nil // if a write's reply was lost, there is no telling what it replaced
	case !l.turn.IsZero():
		l.deposed = true
		l.heldUntil.Store(nil)
	case err != nil:
		l.previous = nil
	case l.previous == nil || *current != *l.previous:
		l.previous, l.seenAt = new(*current), l.clock.Now()
	}
	return current, raw, err
}

// Create implements resourcelock.Interface.
func (l *Lease) Create(ctx context.Context, next record) error {
	return l.write(ctx, next, l.Interface.Create)
}

// Update implements resourcelock.Interface.
func (l *Lease) Update(ctx context.Context, next record) error {
	return l.write(ctx, next, l.Interface.Update)
}

func (l *Lease) write(ctx context.Context, next record, write func(context.Context, record) error) error {
	// Left alone, client-go would win the lease back and go on with no new takeover,
	// or on its way out release a lease that its successor holds.
	if l.deposed {
		return errors.New("the lease was deleted or taken from this scheduler, which must restart to lead again")
	}
	if next.HolderIdentity != l.Identity() {
		l.heldUntil.Store(nil)
		if l.clock.Now().Before(l.turn) {
			return errors.New("an earlier leader may still be binding, so the lease is left to expire")
		}
		return write(ctx, next)
	}
	// Counted from before the request, since a standby counts from when it sees the write.
	until := l.clock.Now().Add(min(l.renewDeadline, time.Duration(next.LeaseDurationSeconds)*time.Second))
	if err := write(ctx, next); err != nil {
		return err
	}
	l.heldUntil.Store(&until)
	if l.turn.IsZero() {
		l.turn = l.predecessorsStop()
		close(l.elected)
	}
	return nil
}

// predecessorsStop is called when this process has just won the lease.
func (l *Lease) predecessorsStop() time.Time {
	wait := l.renewDeadline * 11 / 10 // a predecessor's clock may run slower
	switch p := l.previous; {
	case p == nil: // the lease may have been deleted under a leader
		return l.clock.Now().Add(wait)
	case p.HolderIdentity == "" && p.LeaseDurationSeconds == 1 && p.RenewTime.Equal(&p.AcquireTime): // as client-go releases it
		return l.seenAt
	default: // already past if the lease was seen to expire
		return l.seenAt.Add(wait)
	}
}
