package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/services"
)

// searchServices finds numeric target ports, which Kubernetes publishes as they stand.
func (r *review) searchServices() {
	named := services.Ports(r.pod)
	for _, service := range r.manifest.services {
		// A Service with our annotation in place of a selector goes by its ports' names.
		if selection := services.Select(service); service.Namespace != r.pod.Namespace || selection.External || !selection.Matches(r.pod.Labels) {
			continue
		}
		targets, _ := services.TargetPorts(service) // admission has accepted the annotation
		had := len(targets)
		for _, port := range service.Spec.Ports {
			old, ok := r.moved(services.TargetNumber(port), podports.ProtocolOf(port.Protocol))
			if !ok {
				continue
			}
			where := fmt.Sprintf("Service %s, targetPort of port %d/%s", service.Name, port.Port, podports.ProtocolOf(port.Protocol))
			switch name := nameOf(old.number, port.Protocol, named); {
			case name == "":
				r.report(old, where, "a name of up to 15 characters for that container port, and the same name as the targetPort")
			case slices.ContainsFunc(service.Spec.Ports, func(other v1.ServicePort) bool {
				return services.TargetNumber(other) == old.number && nameOf(old.number, other.Protocol, named) != name
			}): // the annotation would also catch the number's other protocol
				r.report(old, where, "targetPort: "+name)
			default:
				targets[old.number] = name
				r.report(old, where, fmt.Sprintf("%s: %d=%s", services.TargetPortsKey, old.number, name))
			}
		}
		if len(targets) > had {
			r.annotateService(service, targets)
		}
	}
}

// nameOf returns a name by which a targetPort can refer to the port that takes an old number's place, or "".
func nameOf(number int32, protocol v1.Protocol, named []services.Port) string {
	for _, port := range named {
		if found, _ := services.Find(named, port.Name, protocol); found.Replaced == number && len(validation.IsValidPortName(port.Name)) == 0 {
			return port.Name
		}
	}
	return ""
}

func (r *review) annotateService(service *v1.Service, targets map[int32]string) {
	var entries []string
	for _, number := range slices.Sorted(maps.Keys(targets)) {
		entries = append(entries, fmt.Sprintf("%d=%s", number, targets[number]))
	}
	r.Annotations = append(r.Annotations, Annotation{Service: service.Name, Key: services.TargetPortsKey, Value: strings.Join(entries, ",")})
	if service.Spec.ClusterIP == v1.ClusterIPNone {
		r.notef("The Service %s is headless, so its clients connect straight to the pod, and must learn the number from an SRV record or from the pod.", service.Name)
	}
}
