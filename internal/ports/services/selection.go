// Package services owns how a Service selects pods and names their host ports, for the controller and the kubectl plugin alike.
package services

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/text"
)

const (
	// SelectorKey is the annotation with which a Service that has no selector publishes host ports.
	SelectorKey = "hostports.dev/selector"
	// MaxAnnotationLen is the longest annotation of ours that is read, in bytes.
	MaxAnnotationLen = 4096
)

// Selection is the pods that a Service stands for, in its own namespace.
type Selection struct {
	// Selector is nil if the Service selects no pods.
	Selector labels.Selector
	// External says that the endpoints are nodes' addresses and host ports, and not the pods' own.
	External bool
	// Err says why the annotation SelectorKey has no effect.
	Err error
}

// Select reads a Service's selector and its annotation.
func Select(service *v1.Service) Selection {
	annotations := annotationsNamed(service, SelectorKey)
	var s Selection
	if len(service.Spec.Selector) > 0 && service.Spec.Type != v1.ServiceTypeExternalName {
		s.Selector = labels.SelectorFromValidatedSet(service.Spec.Selector)
	}
	switch {
	case len(annotations) == 0:
	case s.Selector != nil:
		s.Err = errors.New("the Service also has spec.selector: remove the annotation, or delete the Service and create it again without spec.selector")
	case service.Spec.Type == v1.ServiceTypeExternalName:
		s.Err = errors.New("a Service of type ExternalName has no endpoints: make it a headless one")
	case len(annotations) > 1:
		s.Err = errors.New("it is there twice, in different letter case: remove one")
	case annotations[0] == "":
		s.Err = errors.New("it is empty: write a label selector, such as app=game")
	case len(annotations[0]) > MaxAnnotationLen:
		s.Err = fmt.Errorf("it has %d bytes and the limit is %d: shorten it", len(annotations[0]), MaxAnnotationLen)
	default:
		selector, err := labels.Parse(annotations[0])
		if err != nil {
			s.Err = fmt.Errorf("%s is not a label selector, such as app=game or tier in (a,b): %s", text.Quote(annotations[0]), text.Quote(err.Error()))
		} else {
			s.Selector, s.External = selector, true
		}
	}
	return s
}

// Matches reports whether the Service selects a pod in its namespace that has these labels.
func (s Selection) Matches(podLabels labels.Set) bool {
	return s.Selector != nil && s.Selector.Matches(podLabels)
}

// Target returns the name by which a Service's port refers to a pod's port, or "" if it gives a number.
// An external Service has no use for a number, so there the port's own name stands in.
func (s Selection) Target(port v1.ServicePort) string {
	if port.TargetPort.Type == intstr.Int && s.External {
		return port.Name
	}
	return port.TargetPort.StrVal
}
