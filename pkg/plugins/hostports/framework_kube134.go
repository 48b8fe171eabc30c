//go:build kube134

package hostports

// This file is framework.go for Kubernetes 1.34, which scheduler-plugins needs.

import (
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

var (
	_ framework.PreFilterPlugin   = &HostPorts{}
	_ framework.FilterPlugin      = &HostPorts{}
	_ framework.PostFilterPlugin  = &HostPorts{}
	_ framework.ReservePlugin     = &HostPorts{}
	_ framework.BindPlugin        = &HostPorts{}
	_ framework.EnqueueExtensions = &HostPorts{}
)

type (
	handle              = framework.Handle
	plugin              = framework.Plugin
	preFilterResult     = framework.PreFilterResult
	preFilterExtensions = framework.PreFilterExtensions
	postFilterResult    = framework.PostFilterResult
	nodeStatuses        = framework.NodeToStatusReader
)

// Plugins can register only for the events of all pods; the hints tell them apart.
const (
	assignedPod = fwk.Pod
	targetPod   = fwk.Pod
)

func profileName(h handle) string { return h.(framework.Framework).ProfileName() }

// isSimulation is always false: there are no pod-group cycles yet.
func isSimulation(fwk.CycleState) bool { return false }
