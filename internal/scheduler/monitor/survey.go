package monitor

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/pkg/allocator"
	"hostports.dev/scheduler/pkg/nodeconfig"
	"hostports.dev/scheduler/pkg/podports"
)

// Reasons of the events that the monitor raises.
const (
	reasonClash      = "HostPortClash"
	reasonUnreadable = "HostPortRecordUnreadable"
)

// survey is what bound pods hold on one node, and which of them are in trouble.
type survey struct {
	allocator.Node
	clashing, unreadable []types.UID
}

// survey reads a node's pods, and raises an event for each trouble that last did not have.
func (m *Monitor) survey(node *v1.Node, last *survey) *survey {
	if last == nil {
		last = &survey{}
	}
	s := &survey{}
	var holdings []podports.Holding
	var claims []claim
	for _, pod := range m.pods.OnNode(node.Name) {
		held, err := podports.Inspect(pod)
		if err != nil && !errors.Is(err, podports.ErrNoRecord) {
			if s.unreadable = append(s.unreadable, pod.UID); !slices.Contains(last.unreadable, pod.UID) {
				m.recorder.Eventf(pod, nil, v1.EventTypeWarning, reasonUnreadable, "Monitoring",
					"Annotation %s cannot be read, so the pod is taken to hold every port that its annotations suggest: %.200q", podports.RecordKey, err)
			}
		}
		holdings = append(holdings, held...)
		for _, h := range held {
			claims = append(claims, claim{h, pod})
		}
	}
	s.Node = allocator.NewNode(nodeconfig.New(node), holdings)

	forEachClash(claims, func(mine, theirs claim) {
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
