package hostports

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/scheduler/binding"
	"hostports.dev/scheduler/internal/scheduler/portcache"
)

// Bind commits the node, the ports and the address in one write. It leaves no pod
// to DefaultBinder, which would give static ports back on an error without knowing
// that the bind has failed, and would bind a pod that has just gained a request.
func (pl *HostPorts) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	cycle := portcache.CycleOf(state)
	b := binding.Binding{
		Pods: pl.handle.ClientSet().CoreV1().Pods(pod.Namespace), Pod: pod, Node: nodeName, Leader: pl.options.Takeover.Leader(),
		Cache: pl.handle.SharedInformerFactory().Core().V1().Pods().Lister(), Dispatcher: pl.handle.APIDispatcher(),
	}
	if cycle == nil {
		return fwk.AsStatus(b.Commit(ctx))
	}

	err := pl.profile.BeforeBind(ctx, pod, cycle)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if b.Annotations, err = podports.BindingAnnotations(pod, nodeName, cycle.Addresses, cycle.Demand.Requests, cycle.Ports); err != nil {
		return fwk.AsStatus(err)
	}
	settle := pl.profile.Binding(pod, cycle, b.Annotations)
	err = b.Commit(ctx)
	// A pod that may have run on its kept ports gets them back, as one that surely has.
	settle(err == nil || errors.Is(err, binding.ErrGoneUnseen))
	if err != nil || len(cycle.Ports) == 0 {
		return fwk.AsStatus(err)
	}
	pl.reportBound(pod, cycle)
	pl.reportChanges(pod, cycle)
	return nil
}
