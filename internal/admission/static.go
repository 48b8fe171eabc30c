package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// Other schedulers and the kubelet cannot see assigned ports, so a static
// hostPort of theirs could land on one. This file keeps the two apart.

// StaticPortAction says what to do about such a port.
type StaticPortAction string

const (
	// Avoid keeps the pod off the nodes on which its port is assigned or claimed.
	Avoid StaticPortAction = "Avoid"
	// Warn and Deny concern every such port that is inside a pool.
	Warn StaticPortAction = "Warn"
	// Deny is described with Warn.
	Deny StaticPortAction = "Deny"
	// Ignore does nothing.
	Ignore StaticPortAction = "Ignore"
)

// Exposed returns the static ports of a pod that our scheduler is not going to place.
func (s Settings) Exposed(pod *v1.Pod) []podports.Holding {
	name := pod.Spec.SchedulerName
	if s.StaticPorts == Ignore || pod.Spec.NodeName == "" && (name == s.SchedulerName || name == v1.DefaultSchedulerName && s.Mutate && podports.HasRequests(pod)) {
		return nil
	}
	return append(podports.Static(pod), podports.Transient(pod)...)
}

func (m *mutation) keepStaticPortsApart() (warnings []string, err error) {
	exposed := m.Exposed(m.pod)
	if len(exposed) == 0 {
		return nil, nil
	}
	inPool := m.describeInPool(exposed)
	switch {
	case m.StaticPorts == Avoid:
		return m.avoid(inPool != "")
	case inPool == "":
		return nil, nil
	case m.StaticPorts == Deny:
		return nil, errors.New(inPool)
	}
	return []string{inPool}, nil
}

// describeInPool returns a sentence on the lowest of the ports that is inside a pool, or "".
func (r Rules) describeInPool(exposed []podports.Holding) string {
	if r.Pools == nil {
		return ""
	}
	ranges := make([]portset.Range, len(exposed))
	for i, h := range exposed {
		ranges[i] = h.Ports
	}
	ports := portset.New(ranges...)
	pool := r.Pools.Containing(ports)
	if pool == nil {
		return ""
	}
	return fmt.Sprintf("host port %d is inside the pool %s and may already be assigned to another pod: choose a port outside the pools, or set schedulerName to %s and no nodeName",
		pool.Ports.Intersect(ports).Ranges()[0].First, pool.Name, r.SchedulerName)
}

// avoid hands a pod of the default scheduler to ours, which then decides on both kinds of port and so cannot
// let them meet. Any other pod gets node affinity. So does that one while our scheduler is down, since the pod
// may be what it waits for, as with a network plugin.
func (m *mutation) avoid(inPool bool) (warnings []string, err error) {
	nodes := slices.Sorted(maps.Keys(m.Taken))
	spec := &m.pod.Spec
	handOver := spec.NodeName == "" && spec.SchedulerName == v1.DefaultSchedulerName && m.SchedulerLeads && (inPool || len(nodes) > 0)
	// No scheduler counts an init container's port, and the members of a PodGroup must have one scheduler.
	handOver = handOver && spec.SchedulingGroup == nil && (len(nodes) == 0 || len(podports.Transient(m.pod)) == 0)
	// A DaemonSet stops creating pods at the first refusal, also for the nodes where nothing clashes. So its pod waits instead.
	owner := metav1.GetControllerOfNoCopy(m.pod)
	mayWait := handOver && owner != nil && owner.Kind == "DaemonSet"
	if node := pinnedTo(m.pod); slices.Contains(nodes, node) && !mayWait {
		cause := fmt.Sprintf("host port %s is assigned to another pod on node %s, which is the only node that this pod may run on: "+
			"choose a port outside the pools, or have the node's annotation hostports.dev/reserved list it and the other pod replaced", m.Taken[node], node)
		if m.ofTemplate { // the other pod may be the workload's own, which the change is about to replace
			return []string{cause}, nil
		}
		return nil, errors.New(cause)
	}
	switch {
	case spec.NodeName != "":
		return nil, nil
	case handOver:
		m.useOurScheduler()
		metav1.SetMetaDataAnnotation(&m.pod.ObjectMeta, podports.HandedOverKey, "true")
	case len(nodes) > 0:
		if err := m.excludeNodes(nodes); err != nil {
			return nil, err
		}
	}
	if len(nodes) > 0 {
		warnings = []string{fmt.Sprintf("host port %s is assigned to another pod on %d node(s), so this pod cannot run there: choose a port outside the pools", m.Taken[nodes[0]], len(nodes))}
	}
	return warnings, nil
}

// pinnedTo returns the only node that the pod may run on, as a DaemonSet's pod has one, or "".
func pinnedTo(pod *v1.Pod) string {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		if terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms; len(terms) == 1 {
			for _, field := range terms[0].MatchFields {
				if field.Operator == v1.NodeSelectorOpIn && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeSelector[v1.LabelHostname]
}

// maxExclusions is about as many requirements as fit in a pod that can be stored.
const maxExclusions = 20000

// excludeNodes narrows each of the pod's alternatives. A requirement on a field takes only one value.
func (m *mutation) excludeNodes(nodes []string) error {
	spec := &m.pod.Spec
	if spec.Affinity == nil {
		spec.Affinity = &v1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &v1.NodeAffinity{}
	}
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	authored := *required != nil
	if !authored {
		*required = &v1.NodeSelector{NodeSelectorTerms: make([]v1.NodeSelectorTerm, 1)}
	}
	if terms := len((*required).NodeSelectorTerms); terms*len(nodes) > maxExclusions {
		return fmt.Errorf("host port %s is assigned to other pods on %d nodes, which are too many to exclude in each of the pod's %d nodeSelectorTerms: "+
			"choose a port outside the pools, or set schedulerName to %s", m.Taken[nodes[0]], len(nodes), terms, m.SchedulerName)
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		if authored && len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			continue // it matches no node, and must not start to
		}
		excluded := map[string]bool{}
		for _, field := range term.MatchFields {
			if field.Operator == v1.NodeSelectorOpNotIn && len(field.Values) == 1 {
				excluded[field.Values[0]] = true
			}
		}
		for _, node := range nodes {
			if !excluded[node] {
				term.MatchFields = append(term.MatchFields, v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpNotIn, Values: []string{node}})
				m.overruled = m.overruled || authored
			}
		}
	}
	return nil
}
