package agent

import (
	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Sockets tells which ports the node's own processes use. Package kernel documents the methods.
type Sockets interface {
	Listeners() (plan.Listeners, error)
	Ephemeral() (portset.Set, error)
}

// listening makes the value of the node's annotation hostports.dev/listening, once for each audit.
type listening struct {
	previous *portset.Set
}

// next returns the ports that something other than a pod uses now, and used at the previous audit
// as well. A single audit can catch a pod's socket just before the pod is in the cache, or just after it has left it.
func (l *listening) next(node plan.Node, sockets Sockets) (string, error) {
	ephemeral, err := sockets.Ephemeral()
	if err != nil {
		return "", err
	}
	inUse := node.PortsInUse(ephemeral)
	steady := inUse
	if l.previous != nil {
		steady = inUse.Intersect(*l.previous)
	}
	l.previous = &inUse
	return plan.Annotation(steady), nil
}
