package podports

import (
	"fmt"
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/text"
)

// This file ties requests to the container ports that a pod declares.

// Declared returns the ports of the containers and sidecars, in the order in which a Service looks for a name.
func Declared(pod *v1.Pod) (ports []v1.ContainerPort) {
	for i := range pod.Spec.Containers {
		ports = append(ports, pod.Spec.Containers[i].Ports...)
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; isSidecar(c) {
			ports = append(ports, c.Ports...)
		}
	}
	return ports
}

var removedEntry = regexp.MustCompile(`([-a-z0-9]*):([0-9]{1,5})/(TCP|UDP|SCTP)`)

// authored returns the ports that the pod's author declared, starting with those that admission has removed.
func authored(pod *v1.Pod) (ports []v1.ContainerPort) {
	if pod.Spec.HostNetwork {
		for _, entry := range removedEntry.FindAllStringSubmatch(pod.Annotations[ReplacedKey], -1) {
			number, _ := portset.ParsePort(entry[2]) // no request can refer to port 0
			ports = append(ports, v1.ContainerPort{Name: entry[1], ContainerPort: int32(number), Protocol: v1.Protocol(entry[3])})
		}
	}
	return append(ports, Declared(pod)...)
}

// numberOf returns the number of the first port with this name or number, or 0.
func numberOf(reference string, ports []v1.ContainerPort) int {
	number, isNumber := portset.ParsePort(reference)
	for _, port := range ports {
		if port.Name == reference || isNumber && port.ContainerPort == int32(number) {
			return int(port.ContainerPort)
		}
	}
	return 0
}

// Replaced returns the container ports whose place the request takes, whether or not admission
// has removed them: all that have the number which Replaces stands for, in the request's protocols.
func (r Request) Replaced(pod *v1.Pod) []v1.ContainerPort {
	if r.Replaces == "" {
		return nil
	}
	ports := authored(pod)
	number := numberOf(r.Replaces, ports)
	return slices.DeleteFunc(ports, func(port v1.ContainerPort) bool {
		return int(port.ContainerPort) != number || ProtocolOf(port.Protocol)&r.Protocols == 0
	})
}

// resolve looks up the container port that the request refers to.
func (r *Request) resolve(pod *v1.Pod) error {
	switch onHost := pod.Spec.HostNetwork; {
	case onHost && r.ContainerPort != 0:
		return fmt.Errorf("a hostNetwork pod has no container port: remove %d and listen on the assigned number, or write replaces=%[1]d if the pod declares it", r.ContainerPort)
	case onHost && r.ContainerPortName != "":
		return fmt.Errorf("a hostNetwork pod has no container port: write replaces=%s instead, and listen on the assigned number", r.ContainerPortName)
	case r.ContainerPortName != "":
		if r.ContainerPort = numberOf(r.ContainerPortName, Declared(pod)); r.ContainerPort == 0 {
			return fmt.Errorf("no container declares a port named %s: write the name of one that is declared, or its number", r.ContainerPortName)
		}
	case r.Replaces != "":
		number := numberOf(r.Replaces, r.Replaced(pod))
		if number == 0 {
			return fmt.Errorf("no container declares the port %s for %s: give replaces the name or containerPort of one that is declared, and give the request its protocol", r.Replaces, r.Protocols)
		}
		if !onHost {
			r.ContainerPort = number
		}
	}
	if r.ContainerPort+r.Count-1 > portset.MaxPort {
		return fmt.Errorf("%d ports from %d run past %d: lower count or the first port", r.Count, r.ContainerPort, portset.MaxPort)
	}
	return nil
}

// CheckApplied returns an error if one of the pod's requests has an option that admission should
// have carried out and has not, as on a cluster that lacks the mutating policy.
func CheckApplied(pod *v1.Pod, requests []Request) error {
	for _, r := range requests {
		var err error
		if slices.ContainsFunc(r.Replaced(pod), func(port v1.ContainerPort) bool { return port.HostPort != 0 }) {
			err = fmt.Errorf("the port %s is still declared, because removing it needs the mutating policy of Kubernetes 1.36: %s", r.Replaces, withoutReplaces(pod))
		} else if r.Env != "" && !slices.ContainsFunc(pod.Spec.Containers, r.isDeliveredTo) {
			err = fmt.Errorf("env needs the mutating policy of Kubernetes 1.36: drop it, and give the container the variable %s with a fieldRef to %s", r.Env, r.fieldPath())
		}
		if err != nil {
			return fmt.Errorf("annotation %s: %w", text.Quote(RequestPrefix+r.Name), err)
		}
	}
	return nil
}

func withoutReplaces(pod *v1.Pod) string {
	if pod.Spec.HostNetwork {
		return "remove both the port and replaces"
	}
	return "remove its hostPort"
}

func (r Request) fieldPath() string { return "metadata.annotations['" + PortPrefix + r.Name + "']" }

func (r Request) isDeliveredTo(c v1.Container) bool {
	return slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool {
		return v.Name == r.Env && v.ValueFrom != nil && v.ValueFrom.FieldRef != nil && v.ValueFrom.FieldRef.FieldPath == r.fieldPath()
	})
}

func isSidecar(c *v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
}
