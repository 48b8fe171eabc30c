package cluster

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// SelectService narrows q to the pods that a Service selects, and to the ports that it names.
func (r *Reader) SelectService(ctx context.Context, q *Query, name string) error {
	s, err := r.core.Services(q.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	selection := services.Select(s)
	switch {
	case selection.Selector == nil && selection.Err != nil:
		return fmt.Errorf("the annotation %s of Service %q has no effect: %w", services.SelectorKey, name, selection.Err)
	case selection.Selector == nil:
		return fmt.Errorf("the Service %q selects no pods: give it a selector, or the annotation %s", name, services.SelectorKey)
	}
	q.Selector = selection.Selector.String()
	q.wants = func(pod *v1.Pod, port Port) bool {
		named := services.Ports(pod)
		return slices.ContainsFunc(s.Spec.Ports, func(wanted v1.ServicePort) bool {
			if port.Protocols&podports.ProtocolOf(wanted.Protocol) == 0 {
				return false
			} else if selection.Target(wanted) == "" {
				return !selection.External && port.ContainerPort == wanted.TargetPort.IntValue()
			}
			found, ok := services.Find(named, selection.Target(wanted), wanted.Protocol)
			return ok && (port.Name == found.Request && found.Request != "" || port.Name == found.Name && found.Request == "")
		})
	}
	return nil
}
