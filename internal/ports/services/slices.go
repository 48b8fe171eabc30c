package services

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Manager is the label endpointslice.kubernetes.io/managed-by of our EndpointSlices. Each has one endpoint, for one pod.
const Manager = "controller.hostports.dev"

// OurSlices is the label selector for them.
const OurSlices = discoveryv1.LabelManagedBy + "=" + Manager

// Target returns the pod that one of our slices leads to. It is empty if somebody has edited the slice.
func Target(slice *discoveryv1.EndpointSlice) v1.ObjectReference {
	if len(slice.Endpoints) == 0 {
		return v1.ObjectReference{}
	}
	return ptr.Deref(slice.Endpoints[0].TargetRef, v1.ObjectReference{})
}

// IsDead reports whether a slice's pod has gone or finished. pod is the one that now has its name, or nil.
func IsDead(slice *discoveryv1.EndpointSlice, pod *v1.Pod) bool {
	return pod == nil || pod.UID != Target(slice).UID || podports.Finished(pod)
}

// PortOf returns the number and protocol that an endpoint's port leads to.
func PortOf(port discoveryv1.EndpointPort) podports.Holding {
	return podports.Holding{Ports: portset.Span(int(ptr.Deref(port.Port, 0)), 1), Protocols: podports.ProtocolOf(ptr.Deref(port.Protocol, ""))}
}

// IsContested reports whether another pod may answer on an endpoint's port, which must then be withdrawn. clashes are those of the pod's node.
func IsContested(port discoveryv1.EndpointPort, pod *v1.Pod, clashes []podports.Clash) bool {
	return slices.ContainsFunc(clashes, func(c podports.Clash) bool { return c.Pod.UID == pod.UID && c.Port.Overlaps(PortOf(port)) })
}
