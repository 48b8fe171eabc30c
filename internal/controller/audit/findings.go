package audit

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Reasons of the events.
const (
	reasonClash      = "HostPortClash"
	reasonUnreadable = "HostPortRecordUnreadable"
	reasonUnassigned = "HostPortsNotAssigned"
	reasonAddress    = "HostPortAddressChanged"
	reasonMistake    = "HostPortMistake"
)

// trouble is one kind of thing that is wrong with one bound pod.
type trouble struct {
	pod    types.UID
	reason string
}

type finding struct {
	pod     *v1.Pod
	message string
}

type findings map[trouble]finding

// inspect returns what is wrong with a node's pods. Of a pod's clashes, it keeps the first.
func inspect(node *v1.Node, pods []*v1.Pod) findings {
	found := findings{}
	add := func(pod *v1.Pod, reason, format string, args ...any) {
		if t := (trouble{pod.UID, reason}); found[t].pod == nil {
			found[t] = finding{pod, fmt.Sprintf(format, args...)}
		}
	}
	config := nodeconfig.New(node)
	for _, pod := range pods {
		switch _, err := podports.RecordOf(pod); {
		case errors.Is(err, podports.ErrNoRecord):
			if podports.HasRequests(pod) {
				add(pod, reasonUnassigned, "The pod requests host ports, but is bound with no record of any. "+
					"Replace it with a pod that has no nodeName, and whose schedulerName is a profile that runs HostPorts")
			}
		case err != nil:
			add(pod, reasonUnreadable, "Annotation %s cannot be read, so the pod is taken to hold every port that its annotations suggest: %.200q", podports.RecordKey, err)
		default:
			if gone := config.Gone(podports.AddressesOf(pod)); len(gone) > 0 {
				add(pod, reasonAddress, "The pod was told the address %.200q, which node %s no longer has. If it passes that on to its clients, replace the pod", gone[0], node.Name)
			}
		}
	}
	for _, clash := range podports.Clashes(pods) {
		other := "a pod in another namespace"
		if clash.Other.Namespace == clash.Pod.Namespace {
			other = "pod " + clash.Other.Name
		}
		add(clash.Pod, reasonClash, "Host port %s on node %s is also held by %s. Delete one of the two, and keep static hostPorts out of pools", clash.Port, node.Name, other)
	}
	return found
}
