package kubectl

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file explains a pod with the option keep, which waits for the node of its claim.

// awaited returns the claims of the subject's pods that take no other node for now.
func (d *dryRun) awaited(s *subject) (found []*cluster.Claim) {
	for _, c := range d.snapshot.Claims {
		if c.Namespace == s.pod.Namespace && s.willHave(c.Name) && d.waitsFor(s.pod, c) {
			found = append(found, c)
		}
	}
	return found
}

// waitsFor reports whether the pod takes only the node of its claim.
func (d *dryRun) waitsFor(pod *v1.Pod, c *cluster.Claim) bool {
	if requests, _ := podports.Requests(pod); claims.Wanted(requests) == 0 || c.WaitLeft <= 0 { // a bad request keeps nothing
		return false
	}
	var home *v1.Node
	if i := slices.IndexFunc(d.snapshot.Nodes, func(n *cluster.Node) bool { return n.Name == c.Node }); i >= 0 {
		home = d.snapshot.Nodes[i].Object()
	}
	return d.snapshot.NodesUnseen || claims.WhyMove(pod, home) == ""
}

// explainWaits adds to the verdict on all nodes what the claims mean for it.
func explainWaits(awaited []*cluster.Claim, e *Explanation) {
	var stuck []*cluster.Claim
	for _, c := range awaited {
		if slices.ContainsFunc(e.Nodes, func(fit NodeFit) bool { return fit.Node == c.Node && fit.Fits == No }) {
			stuck = append(stuck, c)
		}
	}
	switch {
	case len(stuck) > 0:
		c := stuck[0]
		e.Reason = c.Elsewhere().Reason
		e.refuse(No, fmt.Sprintf("Pod %s waits up to %s more for node %s, where its HostPortClaim keeps %s, and then takes another. To let it move now: kubectl delete hostportclaim --namespace %s %[1]s",
			c.Name, c.WaitLeft.Round(time.Second), c.Node, keptBy(c), c.Namespace))
		if len(stuck) > 1 {
			e.Message += fmt.Sprintf(" (%d more pod(s) wait likewise).", len(stuck)-1)
		}
	case len(awaited) == 1:
		e.Message += fmt.Sprintf(" Pod %s goes back to node %s, where its HostPortClaim keeps %s.", awaited[0].Name, awaited[0].Node, keptBy(awaited[0]))
	case len(awaited) > 1:
		e.Message += fmt.Sprintf(" %d pods go back to the nodes of their HostPortClaims.", len(awaited))
	}
}

func keptBy(c *cluster.Claim) string {
	var ports []string
	for _, a := range c.Ports {
		ports = append(ports, a.String())
	}
	return strings.Join(ports, ", ")
}
