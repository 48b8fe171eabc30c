package hostports

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/binding"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// Bind commits the node, the ports and the address in one write. It leaves no pod
// to DefaultBinder, which would give static ports back on an error without knowing
// that the bind has failed, and would bind a pod that has just gained a request.
func (pl *HostPorts) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	cycle := portcache.CycleOf(state)
	b := binding.Binding{
		Pods: pl.handle.ClientSet().CoreV1().Pods(pod.Namespace), Pod: pod, Node: nodeName, Leader: pl.Leader,
		Cache: pl.informers.Core().V1().Pods().Lister(), Dispatcher: pl.handle.APIDispatcher(),
	}
	if cycle == nil {
		return fwk.AsStatus(b.Commit(ctx))
	}

	var err error
	if b.Annotations, err = podports.BindingAnnotations(pod, nodeName, cycle.Addresses, cycle.Demand.Requests, cycle.Ports); err != nil {
		return fwk.AsStatus(err)
	}
	if err := b.Commit(ctx); err != nil || len(cycle.Ports) == 0 {
		return fwk.AsStatus(err)
	}
	pl.reportBound(pod, cycle)
	pl.reportChanges(pod, cycle)
	return nil
}

// reportBound counts the pod's assignments, and tells it its ports.
func (pl *HostPorts) reportBound(pod *v1.Pod, cycle *portcache.Cycle) {
	names := make([]string, len(cycle.Ports))
	for i, port := range cycle.Ports {
		names[i] = port.String()
		metrics.Assignments.WithLabelValues(pl.profile, port.Pool).Inc()
	}
	// An event takes 1024 bytes, and also has the names of a namespace, a pod and a node.
	text := strings.Join(names, ", ") + " at " + cycle.Addresses.Preferred
	if len(text) > 400 {
		text = text[:400] + "..."
	}
	pl.Announce(pod, text)
}
