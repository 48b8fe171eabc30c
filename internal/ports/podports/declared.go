package podports

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/portset"
)

// This file ties requests to the container ports that a pod declares.

// Lifelong yields the containers that run for the pod's whole life: the ordinary ones, and then the sidecars.
func Lifelong(pod *v1.Pod) iter.Seq[*v1.Container] {
	return func(yield func(*v1.Container) bool) {
		for i := range pod.Spec.Containers {
			if !yield(&pod.Spec.Containers[i]) {
				return
			}
		}
		for i := range pod.Spec.InitContainers {
			if c := &pod.Spec.InitContainers[i]; isSidecar(c) && !yield(c) {
				return
			}
		}
	}
}

func isSidecar(c *v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
}

// Declared returns the ports of the containers and sidecars, in the order in which a Service looks for a name.
func Declared(pod *v1.Pod) (ports []v1.ContainerPort) {
	for c := range Lifelong(pod) {
		ports = append(ports, c.Ports...)
	}
	return ports
}

var removedEntry = regexp.MustCompile(`([-a-z0-9]*):([0-9]{1,5})/(TCP|UDP|SCTP)`)

// Removed returns the ports that admission has taken out of the pod, as ReplacedKey lists them.
func Removed(pod *v1.Pod) (ports []v1.ContainerPort) {
	for _, entry := range removedEntry.FindAllStringSubmatch(pod.Annotations[ReplacedKey], -1) {
		number, _ := portset.ParsePort(entry[2]) // no request can refer to port 0
		ports = append(ports, v1.ContainerPort{Name: entry[1], ContainerPort: int32(number), Protocol: v1.Protocol(entry[3])})
	}
	return ports
}

// FormatRemoved returns the value of ReplacedKey for these ports.
func FormatRemoved(ports []v1.ContainerPort) string {
	entries := make([]string, len(ports))
	for i, port := range ports {
		entries[i] = fmt.Sprintf("%s:%d/%s", port.Name, port.ContainerPort, cmp.Or(port.Protocol, v1.ProtocolTCP))
	}
	return strings.Join(entries, ",")
}

// Authored returns the ports that the pod's author declared, starting with those that admission has removed.
func Authored(pod *v1.Pod) []v1.ContainerPort { return append(Removed(pod), Declared(pod)...) }

// Moves reports whether the process stops listening on the number that the request replaces, and listens on the assigned one.
func (r Request) Moves() bool { return r.OldPort != 0 && r.ContainerPort == 0 }

// Replacing returns the request that takes the place of an old number, and the number's offset in that request's block.
// With count=2,replaces=2456 the number 2457 has the offset 1, unless another request replaces 2457 itself.
func Replacing(requests []Request, number int32, protocols Protocols) (found *Request, offset int) {
	for i := range requests {
		r := &requests[i]
		if at := int(number) - r.OldPort; r.OldPort != 0 && at >= 0 && at < r.Count && r.Protocols&protocols != 0 && (found == nil || at < offset) {
			found, offset = r, at
		}
	}
	return found, offset
}

// resolve looks up the port that the request refers to.
func (r *Request) resolve(onHost bool, authored []v1.ContainerPort) (err error) {
	switch {
	case onHost && r.ContainerPort != 0:
		return fmt.Errorf("a hostNetwork pod has no container port: remove %d and listen on the assigned number, or write replaces=%[1]d if the pod uses that number", r.ContainerPort)
	case onHost && r.ContainerPortName != "":
		return fmt.Errorf("a hostNetwork pod has no container port: write replaces=%s instead, and listen on the assigned number", r.ContainerPortName)
	case onHost && r.Listen == ListenDeclared:
		return errors.New("nothing is forwarded to a hostNetwork pod, so it must listen on the assigned number: drop listen=declared")
	case r.ContainerPortName != "":
		if r.ContainerPort = numberOf(r.ContainerPortName, authored); r.ContainerPort == 0 {
			return fmt.Errorf("no container declares a port named %s: write the name of one that is declared, or its number", r.ContainerPortName)
		}
	case r.Replaces != "":
		moves := onHost || r.Listen == ListenAssigned
		if r.OldPort, err = r.oldPort(authored, moves); err != nil {
			return err
		}
		if !moves {
			r.ContainerPort = r.OldPort
		}
	}
	if r.ContainerPort+r.Count-1 > portset.MaxPort {
		return fmt.Errorf("%d ports from %d run past %d: lower count or the first port", r.Count, r.ContainerPort, portset.MaxPort)
	}
	return nil
}

// oldPort returns the number that Replaces stands for. A number that moves need not be
// declared, because a probe or a file may be the only place that has it.
func (r *Request) oldPort(authored []v1.ContainerPort, moves bool) (int, error) {
	number := numberOf(r.Replaces, authored)
	if written, isNumber := portset.ParsePort(r.Replaces); isNumber && number == 0 && moves {
		return int(written), nil
	}
	inOurProtocols := slices.DeleteFunc(slices.Clone(authored), func(port v1.ContainerPort) bool {
		return int(port.ContainerPort) != number || ProtocolOf(port.Protocol)&r.Protocols == 0
	})
	if numberOf(r.Replaces, inOurProtocols) == 0 {
		return 0, fmt.Errorf("no container declares the port %s for %s: give replaces the name or containerPort of one that is declared, and give the request its protocol", r.Replaces, r.Protocols)
	}
	return number, nil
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
