// Package mistakes finds what leaves a pod without the port that its author meant, although the pod is
// valid. The chart's policy warnings.hostports.dev says the same things, in the same words, at admission.
package mistakes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/ports/podports"
)

// Helper is where admission puts the program that probes an assigned port.
const Helper = "/hostports/probe"

// In returns a sentence for each kind of mistake in a pod that has been through admission.
func In(pod *v1.Pod) []string {
	found := []string{misspelt(pod), unrequested(pod)}
	if requests, _ := podports.Requests(pod); len(requests) > 0 { // a bad request keeps the pod waiting, with its own message
		found = append(found, fixedPort(pod, requests), namesake(pod, requests), deadProbe(pod, requests), unexpanded(pod, requests), missingHelper(pod))
	}
	return slices.DeleteFunc(found, func(s string) bool { return s == "" })
}

var (
	likeRequestKey   = regexp.MustCompile(`(?i)^req[a-z]*[.-]host|host-?ports?[.a-z]*/req`)
	likeOurKey       = regexp.MustCompile(`(?i)host-?ports?[./]`)
	likeRequestValue = regexp.MustCompile(`(?i)^\s*([-0-9a-z]+/)?(tcp|udp|sctp)\s*($|[,+])`)
)

func misspelt(pod *v1.Pod) string {
	var keys []string
	for i, entries := range [...]map[string]string{pod.Annotations, pod.Labels} {
		for key, value := range entries {
			// The first test spares nearly every key the regular expressions.
			if lower := strings.ToLower(key); strings.Contains(lower, "host") && (i > 0 || !strings.HasPrefix(lower, podports.RequestPrefix)) &&
				(likeRequestKey.MatchString(key) || likeOurKey.MatchString(key) && likeRequestValue.MatchString(value)) {
				keys = append(keys, key)
			}
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return slices.Min(keys) + " asks for no host port: write it as the annotation " + podports.RequestPrefix + "NAME"
}

var readsPort = regexp.MustCompile(`^metadata\.annotations\['(?:last-)?port\.hostports\.dev/(.*)'\]$`)

func unrequested(pod *v1.Pod) string {
	var names []string
	for _, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, variable := range containers[i].Env {
				if variable.ValueFrom == nil || variable.ValueFrom.FieldRef == nil {
					continue
				}
				if match := readsPort.FindStringSubmatch(variable.ValueFrom.FieldRef.FieldPath); match != nil {
					if _, requested := pod.Annotations[podports.RequestPrefix+match[1]]; !requested {
						names = append(names, match[1])
					}
				}
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("a variable reads the port %s, which the pod does not request, so it will be empty: add the annotation %s%[1]s, or give kubectl debug the flag --keep-annotations",
		slices.Min(names), podports.RequestPrefix)
}

// fixedPort passes over a hostPort on the pod network that has nothing to do with any request.
func fixedPort(pod *v1.Pod, requests []podports.Request) string {
	for _, port := range podports.Declared(pod) {
		replaced := slices.ContainsFunc(requests, func(r podports.Request) bool { return slices.Contains(r.Replaced(pod), port) })
		related := slices.ContainsFunc(requests, func(r podports.Request) bool {
			return r.Name == port.Name || r.ContainerPort != 0 && r.ContainerPort <= int(port.ContainerPort) && int(port.ContainerPort) < r.ContainerPort+r.Count
		})
		if port.HostPort != 0 && !replaced && (pod.Spec.HostNetwork || related) {
			return fmt.Sprintf("container port %d is a fixed host port, so a node can run only one such pod despite its requests: add replaces=%[1]d to a request, or remove the port", port.ContainerPort)
		}
	}
	return ""
}

// namesake finds a request that is named after a declared port, and yet is not forwarded to it.
// Nothing is forwarded on the host network, and a port with a hostPort is left to fixedPort.
func namesake(pod *v1.Pod, requests []podports.Request) string {
	if pod.Spec.HostNetwork {
		return ""
	}
	for _, port := range podports.Declared(pod) {
		if port.HostPort == 0 && slices.ContainsFunc(requests, func(r podports.Request) bool {
			return r.Name == port.Name && r.ContainerPort == 0 && r.Protocols&podports.ProtocolOf(port.Protocol) != 0
		}) {
			return fmt.Sprintf("the request %s is forwarded to its assigned number in the pod, and not to the declared port of that name: start its value with %[1]s/, or remove the port", port.Name)
		}
	}
	return ""
}

// handlers returns the container's probes and hooks.
func handlers(c *v1.Container) (all []v1.ProbeHandler) {
	for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if probe != nil {
			all = append(all, probe.ProbeHandler)
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range []*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				all = append(all, v1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet})
			}
		}
	}
	return all
}

// deadProbe finds a probe or hook whose port the kubelet cannot find, or the container no longer listens on.
func deadProbe(pod *v1.Pod, requests []podports.Request) string {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, handler := range handlers(&c) {
			var port intstr.IntOrString
			switch {
			case handler.HTTPGet != nil:
				port = handler.HTTPGet.Port
			case handler.TCPSocket != nil:
				port = handler.TCPSocket.Port
			case handler.GRPC != nil:
				port = intstr.FromInt32(handler.GRPC.Port)
			default:
				continue
			}
			unknown := port.Type == intstr.String && !slices.ContainsFunc(c.Ports, func(p v1.ContainerPort) bool { return p.Name == port.StrVal })
			moved := pod.Spec.HostNetwork && slices.ContainsFunc(requests, func(r podports.Request) bool {
				return slices.ContainsFunc(r.Replaced(pod), func(p v1.ContainerPort) bool { return p.Protocol == v1.ProtocolTCP && p.ContainerPort == port.IntVal })
			})
			if unknown || moved {
				return fmt.Sprintf("container %s has a probe or hook on port %s that can never reach it: %s", c.Name, &port, probeAdvice)
			}
		}
	}
	return ""
}

const probeAdvice = "only probes on TCP requests are rewritten, with probes.enabled on Kubernetes 1.36 or later, so write an exec that reads the HOSTPORT_ variable instead"

var variableReference = regexp.MustCompile(`\$\(([-._A-Za-z0-9]+)\)`)

// unexpanded finds a probe's reference to a variable of ours. There the kubelet knows only the variables with a literal value.
func unexpanded(pod *v1.Pod, requests []podports.Request) string {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, probe := range []*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			if probe == nil || probe.Exec == nil {
				continue
			}
			for _, match := range variableReference.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(probe.Exec.Command, " "), "$$", ""), -1) {
				if strings.HasPrefix(match[1], "HOSTPORT_") || slices.ContainsFunc(requests, func(r podports.Request) bool { return r.Env == match[1] }) {
					return fmt.Sprintf("container %s has a probe with %s, which the kubelet cannot expand there: run the command with sh -c, and write the variable without brackets", c.Name, match[0])
				}
			}
		}
	}
	return ""
}

func missingHelper(pod *v1.Pod) string {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		runsHelper := func(h v1.ProbeHandler) bool { return h.Exec != nil && slices.Index(h.Exec.Command, Helper) == 0 }
		if slices.ContainsFunc(handlers(&c), runsHelper) && !slices.ContainsFunc(c.VolumeMounts, func(m v1.VolumeMount) bool { return m.MountPath == "/hostports" }) {
			return fmt.Sprintf("container %s runs %s, which is added only with probes.enabled on Kubernetes 1.36 or later: turn that on, or run a program of the image's own", c.Name, Helper)
		}
	}
	return ""
}
