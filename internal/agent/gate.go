package agent

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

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
	return a.setGate(ctx, pod, verdict)
}

func (o Options) setGate(ctx context.Context, pod *v1.Pod, verdict plan.Verdict) error {
	return forwarding.SetGate(ctx, o.Client, pod, verdict.Status(), string(verdict.Reason), verdict.Message, o.Clock.Now())
}
