package endpoints

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// This file finds the mistakes in a Service. It does no I/O.

// These are the reasons of the events.
const (
	notPublished    = "HostPortNotPublished"
	labelsNotCopied = "HostPortLabelsNotCopied"
)

// maxPortWarnings keeps a Service's events within the 25 that client-go sends for one object at a time.
const maxPortWarnings = 10

type warning struct{ reason, text string }

// warningsFor takes the selected pods that have host ports, and the names of the Service's ports that Kubernetes publishes itself.
func warningsFor(s *service, backends []backend, published []string) (warnings []warning) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, warning{notPublished, fmt.Sprintf(format, args...)})
	}
	if s.Err != nil {
		warn("The annotation %s has no effect: %v", services.SelectorKey, s.Err)
	}
	switch {
	case !s.External && !slices.ContainsFunc(backends, func(b backend) bool { return podports.HasRequests(b.Pod) }):
		return warnings // the Service has nothing to do with assigned ports
	case len(backends) == 0:
		warn("The annotation %s selects no pod in this namespace that has a host port", services.SelectorKey)
		return warnings
	case len(s.Spec.Ports) == 0 && s.External:
		warn("The Service has no ports: add one whose targetPort is the name of a request")
		return warnings
	}

	faulty := 0
	for _, port := range s.Spec.Ports {
		// A name that any pod declares is no mistake.
		if !s.External && s.Target(port) != "" && (slices.Contains(published, port.Name) || !isUnresolved(s, port, backends)) {
			continue
		}
		if problem := problemWith(s, port, backends); problem != "" {
			if faulty++; faulty <= maxPortWarnings {
				warn("Port %d/%s: %s", port.Port, port.Protocol, problem)
			}
		}
	}
	if faulty > maxPortWarnings {
		warn("%d more ports have mistakes", faulty-maxPortWarnings)
	}

	var contested []string
	for _, b := range backends {
		if len(b.clashes) > 0 && slices.ContainsFunc(portsFor(s, b), b.isContested) {
			contested = append(contested, b.Name)
		}
	}
	if len(contested) > 0 {
		warn("Pod %s is not published on a port that another pod on its node also holds: delete either pod", slices.Min(contested))
	}
	if s.External && slices.ContainsFunc(backends, func(b backend) bool {
		return b.node.known && !slices.ContainsFunc(s.Spec.IPFamilies, func(family v1.IPFamily) bool { return addressFor(s, b, family) != "" })
	}) {
		warn("A selected pod's node has no IP address in the Service's families among those of addressPreference: annotate the node with hostports.dev/address")
	}
	if len(s.Labels) > maxLabels && slices.ContainsFunc(backends, func(b backend) bool { return len(portsFor(s, b)) > 0 }) {
		warnings = append(warnings, warning{labelsNotCopied, fmt.Sprintf(
			"The Service has %d labels and the limit is %d, so its EndpointSlices for host ports do not carry them: remove some, or make them annotations", len(s.Labels), maxLabels)})
	}
	return warnings
}

// isUnresolved reports whether an ordinary Service's port has a name that none of these pods requests or declares.
func isUnresolved(s *service, port v1.ServicePort, backends []backend) bool {
	target := s.Target(port)
	return !s.External && target != "" && !slices.ContainsFunc(backends, func(b backend) bool {
		_, found := services.Find(b.ports, target, port.Protocol)
		return found || b.declares(target, port.Protocol)
	})
}

func problemWith(s *service, port v1.ServicePort, backends []backend) string {
	target, number := s.Target(port), port.TargetPort.IntVal
	if target == "" && s.External {
		return "its targetPort is a number: write the name of a request"
	}
	// Several pods can be at fault in different ways. The least message is chosen, so that it does not change with their order.
	var found []string
	for _, b := range backends {
		if _, ok := services.Find(b.ports, target, port.Protocol); ok {
			return ""
		}
		for _, p := range b.ports {
			switch {
			case target != "" && p.Name == target:
				found = append(found, fmt.Sprintf("the pods' port %s is %s: change the protocol here, or add it to the request", target, p.Protocols))
			case target == "" && p.Replaced == number:
				found = append(found, replacedAdvice(p, b))
			case target == "" && p.Name == port.Name && p.Name == p.Request && (p.Container == 0 || p.Container == p.Host) && p.Host != number:
				found = append(found, fmt.Sprintf("its targetPort is %d, and the pods listen on assigned numbers: write targetPort: %s", number, p.Request))
			}
		}
	}
	switch {
	case len(found) > 0:
		return slices.Min(found)
	case target != "":
		return fmt.Sprintf("no selected pod has a request or a port named %s: write the NAME of a request.hostports.dev/NAME annotation as its targetPort", target)
	}
	return ""
}

// replacedAdvice is for a Service that gives the number which a port had before a request replaced it.
func replacedAdvice(p services.Port, b backend) string {
	cause := fmt.Sprintf("its targetPort is %d, which the request %s replaces, so nothing listens there", p.Replaced, p.Request)
	// A request's name stands only for the first port of its block.
	first := b.ports[slices.IndexFunc(b.ports, func(first services.Port) bool { return first.Request == p.Request })]
	switch {
	case p.Replaced == first.Replaced:
		return fmt.Sprintf("%s: write targetPort: %s, or annotate the Service with %s: %d=%[2]s", cause, p.Request, services.TargetPortsKey, p.Replaced)
	case p.Name != "":
		return fmt.Sprintf("%s: write targetPort: %s", cause, p.Name)
	}
	return cause + ": give that container port a name, and write the name as targetPort"
}
