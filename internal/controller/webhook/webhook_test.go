package webhook

import (
	"context"
	"runtime"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestReplicaServesOnAfterItIsToldToStop(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	s := &Server{clock: clock, delay: time.Minute}
	running, stop := context.WithCancel(t.Context())
	serving := s.Outlast(running)
	if err := s.Ready(); err != nil {
		t.Fatal(err)
	}
	for stop(); !clock.HasWaiters() && serving.Err() == nil; {
		runtime.Gosched()
	}
	if clock.Step(time.Minute - 1); s.Ready() == nil || serving.Err() != nil || !clock.HasWaiters() {
		t.Fatalf("within the delay, readiness gives %v and serving %v", s.Ready(), serving.Err())
	}
	clock.Step(1)
	<-serving.Done()
}
