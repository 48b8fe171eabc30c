package admission

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/ports/services"
)

// AdmitService points a Service's numeric target ports at the requests that its annotation names, since Kubernetes would
// publish a number as it stands. hadSelector says that the Service has had spec.selector, and so has Kubernetes' own endpoints.
func AdmitService(service *v1.Service, hadSelector bool) (warnings []string, err error) {
	selection := services.Select(service)
	if selection.Err != nil {
		warnings = append(warnings, fmt.Sprintf("annotation %s has no effect: %v", services.SelectorKey, selection.Err))
	}
	if hadSelector && selection.External {
		return nil, fmt.Errorf("the Service has had spec.selector, and Kubernetes never removes the endpoints that it wrote for that, so they would "+
			"lead to whatever pods get those addresses: delete the Service, and create it again with the annotation %s", services.SelectorKey)
	}
	targets, err := services.TargetPorts(service)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for i := range service.Spec.Ports {
		port := &service.Spec.Ports[i]
		if request, ok := targets[services.TargetNumber(*port)]; ok {
			port.TargetPort = intstr.FromString(request)
		}
		used[port.TargetPort.StrVal] = true
	}
	for _, number := range slices.Sorted(maps.Keys(targets)) {
		if !used[targets[number]] {
			warnings = append(warnings, fmt.Sprintf("annotation %s gives the number %d, which is no port's targetPort", services.TargetPortsKey, number))
		}
	}
	return warnings, nil
}
