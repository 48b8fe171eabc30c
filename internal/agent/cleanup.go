package agent

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/pkg/podports"
)

// Cleanup undoes what an agent did: the node's label and annotation, the kernel's
// forwards, and the open gates of pods that relied on them. A step that fails does
// not stop the others.
func Cleanup(ctx context.Context, o Options) error {
	// The label goes first, so that no more pods are sent here.
	nodeErr := patchNode(ctx, o.Client, o.NodeName, "", "")
	if nodeErr != nil {
		nodeErr = fmt.Errorf("removing the node's label and annotation: %w", nodeErr)
	}
	return errors.Join(nodeErr, o.Kernel.Remove(), closeGates(ctx, o))
}

func closeGates(ctx context.Context, o Options) error {
	pods, err := o.Client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: podsOn(o.NodeName)})
	if err != nil {
		return fmt.Errorf("listing the node's pods: %w", err)
	}
	removed := plan.Verdict{Reason: plan.AgentRemoved, Message: "the node no longer forwards ports"}
	var errs []error
	for _, pod := range pods.Items {
		if pod.Spec.HostNetwork || len(podports.Dynamic(&pod)) == 0 || !gateLags(&pod, removed) {
			continue
		}
		if err := patchGate(ctx, o.Client, &pod, removed, o.Clock.Now()); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("closing the gate of pod %s: %w", keyOf(&pod), err))
		}
	}
	return errors.Join(errs...)
}
