//go:build !kube134

package hostports

// This file has all that the plugin uses of the scheduling framework and that
// differs between the Kubernetes releases it builds with.

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"hostports.dev/scheduler/pkg/podports"
)

var (
	_ fwk.PreFilterPlugin   = &HostPorts{}
	_ fwk.FilterPlugin      = &HostPorts{}
	_ fwk.PostFilterPlugin  = &HostPorts{}
	_ fwk.ReservePlugin     = &HostPorts{}
	_ fwk.BindPlugin        = &HostPorts{}
	_ fwk.EnqueueExtensions = &HostPorts{}
	_ fwk.SignPlugin        = &HostPorts{}
)

type (
	handle              = fwk.Handle
	plugin              = fwk.Plugin
	preFilterResult     = fwk.PreFilterResult
	preFilterExtensions = fwk.PreFilterExtensions
	postFilterResult    = fwk.PostFilterResult
	nodeStatuses        = fwk.NodeToStatusReader
)

const (
	assignedPod = fwk.AssignedPod
	targetPod   = fwk.TargetPod
)

func profileName(h handle) string { return h.ProfileName() }

// isSimulation reports whether the cycle tries out a pod group. Reserve and
// Unreserve then run many times, and the snapshot changes without a new generation.
func isSimulation(state fwk.CycleState) bool { return state.IsPodGroupSchedulingCycle() }

// signature is everything that PreFilter reads from a pod with ports.
type signature struct {
	Namespace   string
	HostNetwork bool
	Requests    map[string]string
	Static      []podports.Holding
}

// SignPod tells which pods this plugin treats alike. Without it, batching would
// be off for the whole profile.
func (pl *HostPorts) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if !podports.HasPorts(pod) {
		return nil, nil
	}
	return []fwk.SignFragment{{
		Key:   "hostports.dev/ports",
		Value: signature{pod.Namespace, pod.Spec.HostNetwork, podports.RequestAnnotations(pod), podports.Static(pod)},
	}}, nil
}
