package monitor

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
)

// Reasons of the events that the monitor raises.
const (
	reasonClash      = "HostPortClash"
	reasonUnreadable = "HostPortRecordUnreadable"
	reasonUnassigned = "HostPortsNotAssigned"
	reasonAddress    = "HostPortAddressChanged"
	reasonMistake    = "HostPortMistake"
)

// survey is what bound pods hold on one node, and which of them are in trouble.
type survey struct {
	allocator.Node
	clashing, unreadable, unassigned, misaddressed []types.UID
}

// survey reads a node's pods, and raises an event for each problem that is
// new since the node's last survey.
func (m *Monitor) survey(node *v1.Node, last *survey) *survey {
	if last == nil {
		last = &survey{}
	}
	s, config := &survey{}, nodeconfig.New(node)
	var all []podports.Holding
	var owned []podHolding
	for _, pod := range m.pods.OnNode(node.Name) {
		held, err := podports.Holdings(pod)
		switch noRecord := errors.Is(err, podports.ErrNoRecord); {
		case noRecord && podports.HasRequests(pod):
			if s.unassigned = append(s.unassigned, pod.UID); !slices.Contains(last.unassigned, pod.UID) {
				m.recorder.Eventf(pod, nil, v1.EventTypeWarning, reasonUnassigned, "Monitoring",
					"The pod requests host ports, but is bound with no record of any. Replace it with a pod that has no nodeName, and whose schedulerName is a profile that runs HostPorts")
			}
		case err != nil && !noRecord:
			if s.unreadable = append(s.unreadable, pod.UID); !slices.Contains(last.unreadable, pod.UID) {
				m.recorder.Eventf(pod, nil, v1.EventTypeWarning, reasonUnreadable, "Monitoring",
					"Annotation %s cannot be read, so the pod is taken to hold every port that its annotations suggest: %.200q", podports.RecordKey, err)
			}
		case err == nil:
			if gone := config.Gone(podports.AddressesOf(pod)); len(gone) > 0 {
				if s.misaddressed = append(s.misaddressed, pod.UID); !slices.Contains(last.misaddressed, pod.UID) {
					m.recorder.Eventf(pod, nil, v1.EventTypeWarning, reasonAddress, "Monitoring",
						"The pod was told the address %.200q, which node %s no longer has. If it passes that on to its clients, replace the pod", gone[0], node.Name)
				}
			}
		}
		all = append(all, held...)
		for _, h := range held {
			owned = append(owned, podHolding{h, pod})
		}
	}
	s.Node = allocator.NewNode(config, all)

	forEachClash(owned, func(mine, theirs podHolding) {
		if slices.Contains(s.clashing, mine.pod.UID) {
			return
		}
		if s.clashing = append(s.clashing, mine.pod.UID); !slices.Contains(last.clashing, mine.pod.UID) {
			other := "a pod in another namespace"
			if theirs.pod.Namespace == mine.pod.Namespace {
				other = "pod " + theirs.pod.Name
			}
			m.recorder.Eventf(mine.pod, nil, v1.EventTypeWarning, reasonClash, "Monitoring",
				"Host port %s on node %s is also held by %s. Delete one of the two, and keep static hostPorts out of pools", mine.Holding, node.Name, other)
		}
	})
	return s
}
