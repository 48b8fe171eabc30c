package hostports

import (
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/pkg/allocator"
)

// view is the allocator's index of one generation of a NodeInfo.
type view struct {
	generation int64
	allocator.Node

	// The last refusal. The framework writes to a status, so nodes cannot share one;
	// but it filters each node on one goroutine at a time.
	lastMessage string
	lastStatus  *fwk.Status
}

// status returns the refusal as a status, reusing the last one if that says the same.
// It does not look into the status, which would take three cache misses.
func (v *view) status(refusal *allocator.Refusal) *fwk.Status {
	if v.lastStatus == nil || v.lastMessage != refusal.Message {
		code := fwk.UnschedulableAndUnresolvable
		if refusal.EvictionMayHelp() {
			code = fwk.Unschedulable
		}
		v.lastStatus = fwk.NewStatus(code, refusal.Message)
	}
	// Each pod has its own copy of the text. Keeping the latest leaves all nodes pointing
	// to one copy, which stays in the processor's cache for the next comparison.
	v.lastMessage = refusal.Message
	return v.lastStatus
}
