package agent

import (
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// stuckAfter is how long a pass may take before the health check fails.
const stuckAfter = 2 * time.Minute

// pass is the outcome of one run through a loop.
type pass struct {
	ended time.Time
	err   error
}

// health answers /healthz and /readyz from a loop's last pass.
type health struct {
	clock    clock.PassiveClock
	lastPass atomic.Pointer[pass]
}

// alive fails if the loop is stuck. An agent that still waits for the API server is not stuck.
func (h *health) alive() error {
	if last := h.lastPass.Load(); last != nil && h.clock.Since(last.ended) > stuckAfter {
		return errors.New("the agent's loop is stuck")
	}
	return nil
}

func (h *health) ready() error {
	if last := h.lastPass.Load(); last != nil {
		return errors.Join(last.err, h.alive())
	}
	return errors.New("waiting for the node's pods from the API server")
}
