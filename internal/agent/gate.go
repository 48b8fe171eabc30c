package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/agent/plan"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

// gateIsOutdated reports whether the pod has our readiness gate, with a condition
// that differs from the verdict. A missing condition already counts as false, so a
// pod that starts normally is written only once.
func gateIsOutdated(pod *v1.Pod, verdict plan.Verdict) bool {
	gate := forwarding.Gate(pod)
	if !slices.Contains(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: podports.ForwardedGate}) ||
		gate.Status == "" && verdict.Reason == plan.NoAddress {
		return false
	}
	return gate.Status != verdict.Status() || gate.Reason != string(verdict.Reason) || gate.Message != verdict.Message
}

func (a *Agent) writeGate(ctx context.Context, name cache.ObjectName) error {
	pod, err := a.caches.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	verdict, decided := (*a.verdicts.Load())[pod.UID]
	if !decided || !gateIsOutdated(pod, verdict) {
		return nil
	}
	return setGate(ctx, a.Client, pod, verdict, a.Clock.Now())
}

// closeGates tells the node's pods that nothing looks after their forwards any more.
func closeGates(ctx context.Context, client typedv1.PodsGetter, nodeName string, now time.Time) error {
	pods, err := client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: podsOn(nodeName)})
	if err != nil {
		return fmt.Errorf("listing the node's pods: %w", err)
	}
	removed := plan.Verdict{Reason: plan.AgentRemoved, Message: "the node no longer forwards ports"}
	var errs []error
	for _, pod := range pods.Items {
		if !forwarding.Needed(&pod) || !gateIsOutdated(&pod, removed) {
			continue
		}
		if err := setGate(ctx, client, &pod, removed, now); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("closing the gate of pod %s: %w", klog.KObj(&pod), err))
		}
	}
	return errors.Join(errs...)
}

func setGate(ctx context.Context, client typedv1.PodsGetter, pod *v1.Pod, verdict plan.Verdict, now time.Time) error {
	return forwarding.SetGate(ctx, client, pod, verdict.Status(), string(verdict.Reason), verdict.Message, now)
}
