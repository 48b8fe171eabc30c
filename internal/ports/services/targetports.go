package services

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/text"
)

// TargetPortsKey is the annotation that turns a Service's numeric target ports into the names of requests, as in "9443=hook,8080=metrics".
const TargetPortsKey = "hostports.dev/target-ports"

// TargetPorts reads that annotation, and returns the request for each number.
func TargetPorts(service *v1.Service) (map[int32]string, error) {
	targets := map[int32]string{}
	for _, value := range annotationsNamed(service, TargetPortsKey) {
		if len(value) > MaxAnnotationLen {
			return nil, fmt.Errorf("annotation %s has %d bytes and the limit is %d: shorten it", TargetPortsKey, len(value), MaxAnnotationLen)
		}
		for entry := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
			written, request, _ := strings.Cut(entry, "=")
			number, ok := portset.ParsePort(written)
			request = strings.ToLower(strings.TrimSpace(request))
			if !ok || len(validation.IsValidPortName(request)) > 0 {
				return nil, fmt.Errorf("annotation %s has %s: write NUMBER=REQUEST, as in 9443=hook, where the request's name has at most 15 characters", TargetPortsKey, text.Quote(strings.TrimSpace(entry)))
			}
			if _, repeated := targets[int32(number)]; repeated {
				return nil, fmt.Errorf("annotation %s gives %d twice: keep one", TargetPortsKey, number)
			}
			targets[int32(number)] = request
		}
	}
	return targets, nil
}

// TargetNumber returns the number that a Service's port leads to, or 0 if it gives a name.
func TargetNumber(port v1.ServicePort) int32 {
	if port.TargetPort.Type == intstr.String && port.TargetPort.StrVal != "" {
		return 0
	}
	return cmp.Or(port.TargetPort.IntVal, port.Port)
}

// annotationsNamed ignores the key's case, as the API server does when it validates one.
func annotationsNamed(service *v1.Service, name string) (values []string) {
	for key, value := range service.Annotations {
		if strings.EqualFold(key, name) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
