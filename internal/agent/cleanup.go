package agent

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/forwarding"
)

// Cleanup undoes what an agent did: the node's label and annotations, the kernel's
// forwards, and the open gates of pods that relied on them. A step that fails does
// not stop the others.
func Cleanup(ctx context.Context, o Options) error {
	// The label goes first, so that no more pods are sent here.
	nodeErr := nodeKeys{}.patch().Send(ctx, o.Client, o.NodeName)
	if nodeErr != nil {
		nodeErr = fmt.Errorf("removing the node's label and annotations: %w", nodeErr)
	}
	var sourcesErr error
	if o.Sources != nil {
		_, _, sourcesErr = o.Sources.Translate(plan.Translation{}, true)
	}
	return errors.Join(nodeErr, sourcesErr, o.Kernel.Remove(), closeGates(ctx, o))
}

func closeGates(ctx context.Context, o Options) error {
	pods, err := o.Client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: podsOn(o.NodeName)})
	if err != nil {
		return fmt.Errorf("listing the node's pods: %w", err)
	}
	removed := plan.Verdict{Reason: plan.AgentRemoved, Message: "the node no longer forwards ports"}
	var errs []error
	for _, pod := range pods.Items {
		if !forwarding.Needed(&pod) || !gateIsOutdated(&pod, removed) {
			continue
		}
		if err := o.setGate(ctx, &pod, removed); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("closing the gate of pod %s: %w", klog.KObj(&pod), err))
		}
	}
	return errors.Join(errs...)
}
