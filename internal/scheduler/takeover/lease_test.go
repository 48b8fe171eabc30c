package takeover

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

type record = resourcelock.LeaderElectionRecord

// lock answers every write with onWrite, and every read with holder.
type lock struct {
	resourcelock.Interface
	holder  string
	onWrite func() error
}

func (*lock) Identity() string                       { return "me" }
func (l *lock) Create(context.Context, record) error { return l.onWrite() }
func (l *lock) Update(context.Context, record) error { return l.onWrite() }
func (l *lock) Get(context.Context) (*record, []byte, error) {
	return &record{HolderIdentity: l.holder}, nil, nil
}

func TestLease(t *testing.T) {
	ctx, clock := t.Context(), clocktesting.NewFakeClock(time.Now())
	inner := &lock{holder: "me", onWrite: func() error { return nil }}
	lease, ours := NewLease(inner, 10*time.Second, clock), record{HolderIdentity: "me", LeaseDurationSeconds: 15}
	want := func(held bool, when string) {
		t.Helper()
		if identity, err := lease.Holder(); (err == nil) != held || held && identity != "me" {
			t.Errorf("%s: got %q, %v; want held=%t", when, identity, err, held)
		}
	}

	want(false, "before the election")
	_ = lease.Create(ctx, ours)
	clock.Step(10*time.Second - 1)
	want(true, "just before the deadline")
	clock.Step(1)
	want(false, "at the deadline")

	inner.onWrite = func() error { return errors.New("lost") }
	_ = lease.Update(ctx, ours)
	want(false, "after a failed renewal")

	inner.onWrite = func() error { clock.Step(9 * time.Second); return nil }
	_ = lease.Update(ctx, ours)
	want(true, "after a slow renewal")
	clock.Step(time.Second)
	want(false, "a deadline after that renewal was sent")

	// The Lease holds whole seconds, so a standby may wait less than renewDeadline.
	inner.onWrite = func() error { return nil }
	_ = lease.Update(ctx, record{HolderIdentity: "me", LeaseDurationSeconds: 9})
	clock.Step(9 * time.Second)
	want(false, "after the recorded duration")

	_ = lease.Update(ctx, ours)
	_, _, _ = lease.Get(ctx)
	want(true, "after reading its own name")
	inner.holder = "another"
	_, _, _ = lease.Get(ctx)
	want(false, "after reading another's name")

	_ = lease.Update(ctx, ours)
	inner.onWrite = func() error { want(false, "while the release is sent"); return nil }
	_ = lease.Update(ctx, record{})
	want(false, "after the release")
}
