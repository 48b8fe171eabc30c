package takeover

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

// lock answers every write with onWrite, and every read with stored, which is nil for no lease.
type lock struct {
	resourcelock.Interface
	stored  *record
	onWrite func() error
}

func succeed() error { return nil }

func (*lock) Identity() string                       { return "me" }
func (l *lock) Create(context.Context, record) error { return l.onWrite() }
func (l *lock) Update(context.Context, record) error { return l.onWrite() }
func (l *lock) Get(context.Context) (*record, []byte, error) {
	if l.stored == nil {
		return nil, nil, apierrors.NewNotFound(schema.GroupResource{}, "lease")
	}
	return new(*l.stored), nil, nil
}

var (
	ours     = record{HolderIdentity: "me", LeaseDurationSeconds: 15}
	theirs   = record{HolderIdentity: "another", LeaseDurationSeconds: 15, RenewTime: metav1.Unix(100, 0)}
	released = record{LeaseDurationSeconds: 1, AcquireTime: metav1.Unix(100, 0), RenewTime: metav1.Unix(100, 0)}
)

func TestLease(t *testing.T) {
	ctx, clock := t.Context(), clocktesting.NewFakeClock(time.Now())
	inner := &lock{stored: &ours, onWrite: succeed}
	lease := NewLease(inner, 10*time.Second, clock)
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
	inner.onWrite = succeed
	_ = lease.Update(ctx, record{HolderIdentity: "me", LeaseDurationSeconds: 9})
	clock.Step(9 * time.Second)
	want(false, "after the recorded duration")

	_ = lease.Update(ctx, ours)
	_, _, _ = lease.Get(ctx)
	want(true, "after reading its own name")

	inner.onWrite = func() error { want(false, "while the release is sent"); return nil }
	if err := lease.Update(ctx, released); err != nil {
		t.Errorf("the release failed: %v", err)
	}
	want(false, "after the release")
}

func TestNewLeaderOutwaitsItsPredecessor(t *testing.T) {
	edit := func(r record, change func(*record)) *record { change(&r); return &r }
	const second = time.Second
	for name, tc := range map[string]struct {
		reads []*record // five seconds apart; the last is followed by a write that takes one second
		want  time.Duration
	}{
		"released":                   {[]*record{&theirs, &released}, 0},
		"seen to expire":             {[]*record{&theirs, &theirs, &theirs, &theirs}, 0},
		"never seen":                 {[]*record{nil}, 11 * second},
		"deleted":                    {[]*record{&theirs, &theirs, &theirs, nil}, 11 * second},
		"deleted after a release":    {[]*record{&released, nil}, 11 * second},
		"won by an unanswered write": {[]*record{&released, &ours}, 11 * second},
		"holder cleared":             {[]*record{&theirs, edit(theirs, func(r *record) { r.HolderIdentity = "" })}, 10 * second},
		"emptied":                    {[]*record{&theirs, {}}, 10 * second},
		"holder cleared, cut short":  {[]*record{edit(theirs, func(r *record) { r.HolderIdentity, r.LeaseDurationSeconds = "", 1 })}, 10 * second},
		"cut short":                  {[]*record{edit(released, func(r *record) { r.HolderIdentity = "another" })}, 10 * second},
		"seen for a while":           {[]*record{&theirs, &theirs}, 5 * second},
		// client-go compares whole seconds, and takes these for one record.
		"renewed within a second": {[]*record{&theirs, &theirs, edit(theirs, func(r *record) { r.RenewTime = metav1.Unix(100, 5e8) })}, 10 * second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inner := &lock{onWrite: func() error { <-time.After(second); return nil }}
				lease := NewLease(inner, 10*second, clock.RealClock{})
				for _, inner.stored = range tc.reads {
					<-time.After(5 * second)
					_, _, _ = lease.Get(t.Context())
				}
				_ = lease.Update(t.Context(), ours)
				won := time.Now()
				if err := lease.awaitTurn(t.Context()); err != nil || time.Since(won) != tc.want {
					t.Errorf("waited %s with error %v, want %s", time.Since(won), err, tc.want)
				}
			})
		})
	}
}

func TestLeaderThatStillWaitsDoesNotRelease(t *testing.T) {
	inner := &lock{onWrite: succeed}
	lease := NewLease(inner, 10*time.Second, clocktesting.NewFakeClock(time.Now()))
	_ = lease.Create(t.Context(), ours)
	inner.onWrite = func() error { t.Error("the release was sent, which tells the next leader not to wait"); return nil }
	_ = lease.Update(t.Context(), released)
}

func TestDeposedLeaderWritesNoMore(t *testing.T) {
	for name, found := range map[string]*record{"taken": &theirs, "taken and released": &released, "deleted": nil} {
		t.Run(name, func(t *testing.T) {
			inner := &lock{stored: &released, onWrite: succeed}
			lease := NewLease(inner, 10*time.Second, clocktesting.NewFakeClock(time.Now()))
			_, _, _ = lease.Get(t.Context())
			_ = lease.Update(t.Context(), ours)

			inner.stored, inner.onWrite = found, func() error { t.Error("a write was sent"); return nil }
			_, _, _ = lease.Get(t.Context())
			if lease.Create(t.Context(), ours) == nil || lease.Update(t.Context(), ours) == nil || lease.Update(t.Context(), released) == nil {
				t.Error("a write succeeded")
			}
			if _, err := lease.Holder(); err == nil {
				t.Error("it may still bind")
			}
		})
	}
}

// unreadable is a lock whose API server is down.
type unreadable struct{ lock }

func (*unreadable) Get(context.Context) (*record, []byte, error) { return nil, nil, errors.New("down") }

func TestFailedReadDeposesNoLeader(t *testing.T) {
	lease := NewLease(&unreadable{lock{onWrite: succeed}}, 10*time.Second, clocktesting.NewFakeClock(time.Now()))
	_ = lease.Create(t.Context(), ours)
	_, _, _ = lease.Get(t.Context())
	if err := lease.Update(t.Context(), ours); err != nil {
		t.Errorf("the next renewal failed: %v", err)
	}
}
