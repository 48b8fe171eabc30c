package agent

import (
	"context"

	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/portset"
)

// nodeStatus is what the Node object should say.
type nodeStatus struct {
	// failing takes the label away, and leaves the listening annotation as it is.
	failing   bool
	listening string
}

// publishPortsInUse takes the ports that are in use by something other than a pod, and
// publishes those that the previous audit found as well. A single audit can catch a
// pod's socket just before the pod is in the cache, or just after it has left it.
func (a *Agent) publishPortsInUse(inUse portset.Set) error {
	ephemeral, err := a.Kernel.Ephemeral()
	if err != nil {
		return err
	}
	steady := inUse.Subtract(ephemeral)
	if a.lastInUse != nil {
		steady = steady.Intersect(*a.lastInUse)
	}
	a.lastInUse = &inUse
	a.setStatus(nodeStatus{listening: plan.Annotation(steady)})
	return nil
}

func (a *Agent) setStatus(status nodeStatus) {
	if before := a.status.Swap(&status); before == nil || *before != status {
		a.queueNode()
	}
}

func (a *Agent) queueNode() {
	a.statusWriter.queue.Add(cache.ObjectName{Name: a.NodeName})
	a.stateWriter.queue.Add(cache.ObjectName{Name: a.NodeName})
}

func (a *Agent) writeStatus(ctx context.Context, name cache.ObjectName) error {
	node, err := a.caches.nodes.Get(name.Name)
	status := a.status.Load()
	if err != nil || status == nil {
		return err
	}
	label, listening := "true", status.listening
	if status.failing {
		label, listening = "", node.Annotations[nodeconfig.ListeningKey]
	}
	if label == node.Labels[nodeconfig.ForwardingLabel] && listening == node.Annotations[nodeconfig.ListeningKey] {
		return nil
	}
	return statusPatch(label, listening).Send(ctx, a.Client, node.Name)
}

func statusPatch(label, listening string) forwarding.NodePatch {
	return forwarding.NodePatch{Labels: map[string]string{nodeconfig.ForwardingLabel: label}, Annotations: map[string]string{nodeconfig.ListeningKey: listening}}
}

// writeState tells the scheduler that an agent looks after this node's label and gates.
// It is a write of its own, because the first release's policy refuses this annotation.
func (a *Agent) writeState(ctx context.Context, name cache.ObjectName) error {
	node, err := a.caches.nodes.Get(name.Name)
	if err != nil || a.status.Load() == nil || forwarding.StateOf(node) == forwarding.Running {
		return err
	}
	if err := a.alive(); err != nil {
		return err
	}
	return forwarding.NodePatch{Annotations: map[string]string{forwarding.AgentKey: string(forwarding.Running)}}.Send(ctx, a.Client, node.Name)
}
