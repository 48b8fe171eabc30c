package admission

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

// warn takes a pod that has been mutated.
func (r Rules) warn(pod *v1.Pod, requests []podports.Request) []string {
	warnings := mistakesIn(pod, requests)
	if obstacles := r.obstacles(pod, requests); len(obstacles) > 0 {
		warnings = append(warnings, "the pod will stay Pending, because "+strings.Join(obstacles, "; and because "))
	}
	if r.NoAgent && pod.Spec.HostNetwork && podports.HasSymmetric(pod) {
		warnings = append(warnings, "symmetric has no effect without the chart's agent.enabled: "+
			"the host network keeps source ports by itself, but not under a network plugin that changes them, such as the AWS VPC CNI")
	}
	if pod.Annotations[RewrittenKey] != "" {
		warnings = append(warnings, "admission has rewritten the pod's schedulerName, or a port, probe, variable, mount, affinity or its readinessGates, so applying this file "+
			`a second time will be forbidden: use kubectl create or a Deployment, or if the file has "schedulerName: default-scheduler", leave that out`)
	}
	return warnings
}

// obstacles returns all that the cluster lacks for the pod, whereas the scheduler reports one thing at a
// time. They are no reason to refuse the pod, because the same manifest may go on to supply them.
func (r Rules) obstacles(pod *v1.Pod, requests []podports.Request) (found []string) {
	for _, request := range requests {
		if obstacle := r.obstacleFor(request); obstacle != "" && !slices.Contains(found, obstacle) {
			found = append(found, obstacle)
		}
	}
	if !podports.HoldsAny(requests) || pod.Spec.HostNetwork {
		return found
	}
	if r.Namespace != nil && !podports.AllowsForwarding(r.Namespace.Labels) {
		found = append(found, "on the pod network its namespace needs the label "+podports.AllowForwardingLabel+"=true")
	}
	if r.NoAgent {
		found = append(found, "no node forwards ports to the pod network: set the chart's agent.enabled, or give the pod hostNetwork")
	}
	return found
}

func (r Rules) obstacleFor(request podports.Request) string {
	if r.Pools == nil {
		return ""
	}
	name := request.Pool
	rejection, rejected := r.Pools.Rejected(name)
	switch pool := r.Pools.Get(name); {
	case rejected:
		return fmt.Sprintf("the pool %q does not serve (%s)", name, rejection.Reason)
	case pool == nil:
		return fmt.Sprintf("there is no pool %q: set pool=NAME to one that exists, or have it created", name)
	case r.Namespace != nil && !pool.SelectsNamespace(r.Namespace.Labels):
		return fmt.Sprintf("the pool %q is closed to its namespace: use another pool, or match its namespaceSelector", name)
	case request.Port != 0 && !pool.Ports.Contains(portset.Span(request.Port, request.Count)):
		return fmt.Sprintf("the pool %q does not have %s: change port, or use another pool", name, portset.Span(request.Port, request.Count))
	case !slices.ContainsFunc(pool.Ports.Ranges(), func(part portset.Range) bool { return part.Len() >= request.Count }):
		return fmt.Sprintf("the pool %q has no %d consecutive ports: lower count, or use a larger pool", name, request.Count)
	}
	return ""
}
