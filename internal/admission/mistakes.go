package admission

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/text"
)

// Mistakes returns a sentence for each thing that leaves a stored pod without the port that its author meant, although the pod is valid.
func Mistakes(pod *v1.Pod) []string {
	requests, _ := podports.Requests(pod) // a bad request keeps the pod waiting, with its own message
	return mistakesIn(pod, requests)
}

func mistakesIn(pod *v1.Pod, requests []podports.Request) []string {
	found := []string{misspelt(&pod.ObjectMeta), unrequested(pod)}
	if len(requests) > 0 {
		found = append(found, fixedPort(pod, requests), namesake(pod, requests), strayProbe(pod), strayCommand(pod, requests), strayScrape(pod, requests), unexpanded(pod, requests))
	}
	if index, has := podports.Index(pod); has && index != "0" {
		found = append(found, unsharedRendezvous(pod, requests))
	}
	return withoutEmpty(found)
}

func withoutEmpty(sentences []string) []string {
	return slices.DeleteFunc(sentences, func(s string) bool { return s == "" })
}

var (
	likeRequestKey   = regexp.MustCompile(`(?i)^req[a-z]*[.-]host|host-?ports?[.a-z]*/req`)
	likeDeliveryKey  = regexp.MustCompile(`(?i)^env[a-z]*[.-]host-?ports?[./]|host-?ports?[.a-z]*/(rend|env)`)
	likeOurKey       = regexp.MustCompile(`(?i)host-?ports?[./]`)
	likeRequestValue = regexp.MustCompile(`(?i)^\s*([-0-9a-z]+/)?(tcp|udp|sctp)\s*($|[,+])`)
)

func misspelt(meta *metav1.ObjectMeta) string {
	var keys, deliveryKeys []string
	look := func(entries map[string]string, isRight func(key string) bool) {
		for key, value := range entries {
			switch {
			case !strings.Contains(strings.ToLower(key), "host") || isRight(key): // this spares nearly every key the regular expressions
			case likeRequestKey.MatchString(key):
				keys = append(keys, key)
			case likeDeliveryKey.MatchString(key):
				deliveryKeys = append(deliveryKeys, key)
			case likeOurKey.MatchString(key) && likeRequestValue.MatchString(value):
				keys = append(keys, key)
			}
		}
	}
	look(meta.Annotations, func(key string) bool { return isAuthorsKey(key) || podports.IsAssignedKey(key) })
	look(meta.Labels, func(string) bool { return false })
	switch {
	case len(keys) > 0:
		return slices.Min(keys) + " asks for no host port: write it as the annotation " + podports.RequestPrefix + "NAME"
	case len(deliveryKeys) > 0:
		return slices.Min(deliveryKeys) + " does nothing: write it as the annotation " + podports.EnvPrefix + "VARIABLE or " + podports.RenderKey
	}
	return ""
}

// isAuthorsKey reports whether an annotation is one of those that a pod's author writes.
func isAuthorsKey(key string) bool {
	return podports.IsRequestKey(key) || isVariableKey(key) || key == podports.RenderKey
}

func unrequested(pod *v1.Pod) string {
	for c := range allContainers(pod) {
		for _, variable := range c.Env {
			if name := podports.RequestAnswered(podports.AnnotationRead(variable)); name != "" && !metav1.HasAnnotation(pod.ObjectMeta, podports.RequestPrefix+name) {
				return fmt.Sprintf("a variable reads the port %s, which the pod does not request, so it will be empty: add the annotation %s%[1]s, or give kubectl debug the flag --keep-annotations",
					name, podports.RequestPrefix)
			}
		}
	}
	return ""
}

// fixedPort passes over a hostPort on the pod network that has nothing to do with any request.
func fixedPort(pod *v1.Pod, requests []podports.Request) string {
	for _, port := range podports.Declared(pod) {
		related := slices.ContainsFunc(requests, func(r podports.Request) bool {
			return r.Name == port.Name || r.ContainerPort != 0 && r.ContainerPort <= int(port.ContainerPort) && int(port.ContainerPort) < r.ContainerPort+r.Count
		})
		if port.HostPort != 0 && (pod.Spec.HostNetwork || related) {
			return fmt.Sprintf("container port %d is a fixed host port, so a node can run only one such pod despite its requests: add replaces=%[1]d to a request, "+
				"raise the count of a request that replaces the port before it, or remove the port", port.ContainerPort)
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

// strayProbe finds a probe or hook whose port the kubelet cannot find, or that all of a node's replicas would share.
func strayProbe(pod *v1.Pod) string {
	declared := declaredNumbers(pod)
	for c := range podports.Lifelong(pod) {
		for _, h := range handlersOf(c) {
			host, port, connects := h.address()
			switch number, found := lookUp(c, port); {
			case !connects:
			case !found:
				return fmt.Sprintf("container %s has a probe or hook on port %s that can never reach it: write the name of a request, or of a port that the container declares", c.Name, &port)
			case pod.Spec.HostNetwork && !declared[number] && isOwnNode(host):
				return fmt.Sprintf("container %s has a probe or hook on the node's port %d, which all replicas on a node share: add replaces=%[2]d to the request that takes its place", c.Name, number)
			}
		}
	}
	return ""
}

// isOwnNode reports whether a probe of a hostNetwork pod with this host goes to the pod's own node.
func isOwnNode(host string) bool {
	address, _ := netip.ParseAddr(host) // a name gives the zero value, which is neither
	return host == "" || strings.EqualFold(host, "localhost") || address.IsLoopback() || address.IsUnspecified()
}

// strayCommand finds a probe or hook whose command still has a number that the process has moved from.
func strayCommand(pod *v1.Pod, requests []podports.Request) string {
	for c := range podports.Lifelong(pod) {
		for _, h := range handlersOf(c) {
			exec := h.action().Exec
			if exec == nil || h.runsHelper() {
				continue
			}
			for number := range text.Numbers(strings.Join(exec.Command, " ")) {
				if r, _ := podports.Replacing(requests, int32(number.Value), podports.AllProtocols); r != nil && r.Moves() {
					return fmt.Sprintf("container %s has a probe or hook whose command has the number %d, which the request %s replaces: run the command with sh -c, and write that request's variable",
						c.Name, number.Value, r.Name)
				}
			}
		}
	}
	return ""
}

func strayScrape(pod *v1.Pod, requests []podports.Request) string {
	number, ok := portset.ParsePort(pod.Annotations[podports.ScrapePortKey])
	if followed, _ := podports.Scraped(pod, requests); !ok || !pod.Spec.HostNetwork || followed != nil || declaredNumbers(pod)[int32(number)] {
		return ""
	}
	return fmt.Sprintf("annotation %s gives the node's port %d, which all replicas on a node share: add replaces=%[2]d to the request that takes its place", podports.ScrapePortKey, number)
}

func declaredNumbers(pod *v1.Pod) map[int32]bool {
	numbers := map[int32]bool{}
	for _, port := range podports.Declared(pod) {
		numbers[port.ContainerPort] = true
	}
	return numbers
}

var variableReference = regexp.MustCompile(`\$\(([-._A-Za-z0-9]+)\)`)

// unexpanded finds a probe's reference to a variable of ours. There the kubelet knows only the variables with a literal value.
func unexpanded(pod *v1.Pod, requests []podports.Request) string {
	isOurs := func(name string) bool {
		return strings.HasPrefix(name, podports.VariablePrefix) || reference.MatchString(pod.Annotations[podports.EnvPrefix+name]) ||
			slices.ContainsFunc(requests, func(r podports.Request) bool { return r.Env == name })
	}
	for c := range podports.Lifelong(pod) {
		for _, h := range handlersOf(c) {
			if h.probe == nil || h.probe.Exec == nil {
				continue
			}
			for _, match := range variableReference.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(h.probe.Exec.Command, " "), "$$", ""), -1) {
				if isOurs(match[1]) {
					return fmt.Sprintf("container %s has a probe with %s, which the kubelet cannot expand there: run the command with sh -c, and write the variable without brackets", c.Name, match[0])
				}
			}
		}
	}
	return ""
}
