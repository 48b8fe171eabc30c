package admission

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// This file makes probes and hooks follow the requests. The kubelet finds their ports only among the declared ones.

const (
	helperName    = "hostports-probe"
	helperDir     = "/hostports"
	helperPath    = helperDir + "/probe"
	podIPVariable = "HOSTPORTS_POD_IP"
)

// handler is a probe or a hook.
type handler struct {
	probe *v1.Probe
	hook  *v1.LifecycleHandler
}

func handlersOf(c *v1.Container) (all []handler) {
	for _, probe := range [...]*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		if probe != nil {
			all = append(all, handler{probe: probe})
		}
	}
	if c.Lifecycle != nil {
		for _, hook := range [...]*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				all = append(all, handler{hook: hook})
			}
		}
	}
	return all
}

// action returns what the handler does. Its pointers lead into the pod.
func (h handler) action() v1.ProbeHandler {
	if h.probe != nil {
		return h.probe.ProbeHandler
	}
	return v1.ProbeHandler{Exec: h.hook.Exec, HTTPGet: h.hook.HTTPGet}
}

// address returns where the kubelet connects to, or false if it makes no connection.
func (h handler) address() (host string, port intstr.IntOrString, ok bool) {
	switch a := h.action(); {
	case a.HTTPGet != nil:
		return a.HTTPGet.Host, a.HTTPGet.Port, true
	case a.TCPSocket != nil:
		return a.TCPSocket.Host, a.TCPSocket.Port, true
	case a.GRPC != nil:
		return "", intstr.FromInt32(a.GRPC.Port), true
	}
	return "", port, false
}

func (h handler) setPort(number int) {
	switch a := h.action(); {
	case a.HTTPGet != nil:
		a.HTTPGet.Port = intstr.FromInt(number)
	case a.TCPSocket != nil:
		a.TCPSocket.Port = intstr.FromInt(number)
	}
}

func (h handler) runsHelper() bool {
	exec := h.action().Exec
	return exec != nil && slices.Index(exec.Command, helperPath) == 0
}

// helperPort returns the request that the helper's command names, in any of the ways in which the helper accepts it.
func (h handler) helperPort() (request string) {
	if !h.runsHelper() {
		return ""
	}
	command := h.action().Exec.Command
	for i, argument := range command {
		if flag, value, joined := strings.Cut(argument, "="); flag == "--port" || flag == "-port" {
			if request = value; !joined && i+1 < len(command) {
				request = command[i+1]
			}
		}
	}
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(request), "_", "-"))
}

// targets finds the requests that a pod's probes and hooks are meant for.
type targets struct {
	requests []podports.Request
	// numbers has the first TCP port of each name that the author declared, in any container.
	numbers map[string]int32
}

func targetsIn(pod *v1.Pod, requests []podports.Request) targets {
	t := targets{requests, map[string]int32{}}
	for _, port := range slices.Backward(podports.Authored(pod)) {
		if podports.ProtocolOf(port.Protocol) == podports.TCP {
			t.numbers[port.Name] = port.ContainerPort
		}
	}
	return t
}

func (t targets) named(name string) *podports.Request {
	if i := slices.IndexFunc(t.requests, func(r podports.Request) bool { return r.Name == name }); i >= 0 {
		return &t.requests[i]
	}
	return nil
}

// of returns the request that a container's handler has to follow, and the offset in its block. It
// returns nil if the handler works as it stands, or has nothing to do with any request.
func (t targets) of(c *v1.Container, h handler) (*podports.Request, int) {
	r, offset := t.ofPort(c, h)
	// Another host has not moved with this pod, unless the author names the request.
	if host, port, _ := h.address(); r != nil && !isOwnNode(host) && port.StrVal != r.Name {
		return nil, 0
	}
	return r, offset
}

// ofPort goes by the handler's port alone.
func (t targets) ofPort(c *v1.Container, h handler) (*podports.Request, int) {
	_, port, ok := h.address()
	if !ok {
		return nil, 0
	}
	if number, found := lookUp(c, port); found {
		if r, offset := podports.Replacing(t.requests, number, podports.TCP); r != nil && r.Moves() {
			return r, offset
		}
		return nil, 0
	}
	if r := t.named(port.StrVal); r != nil {
		return r, 0
	}
	return podports.Replacing(t.requests, t.numbers[port.StrVal], podports.TCP)
}

// lookUp finds a port's number as the kubelet does.
func lookUp(c *v1.Container, port intstr.IntOrString) (int32, bool) {
	if port.Type == intstr.Int {
		return port.IntVal, true
	}
	if i := slices.IndexFunc(c.Ports, func(p v1.ContainerPort) bool { return p.Name == port.StrVal }); i >= 0 {
		return c.Ports[i].ContainerPort, true
	}
	return 0, false
}

// checkHandlers refuses a probe or hook that is meant for a request and cannot be made to reach it.
// A hung server would never be restarted.
func (r Rules) checkHandlers(pod *v1.Pod, requests []podports.Request) error {
	const withoutHelper = "needs the chart's values probes.enabled and policies.mutate: have them set, or write an exec that reads the " + podports.VariablePrefix + " variable"
	t := targetsIn(pod, requests)
	for c := range podports.Lifelong(pod) {
		for _, h := range handlersOf(c) {
			_, port, _ := h.address()
			asked := h.helperPort()
			switch request, _ := t.of(c, h); {
			case h.runsHelper() && t.named(asked) == nil && !strings.Contains(asked, "$("):
				return fmt.Errorf("container %s runs %s on the port %s, which the pod does not request: give --port the name of a request", c.Name, helperPath, text.Quote(asked))
			case request != nil && request.Protocols&podports.TCP == 0:
				return fmt.Errorf("container %s has a probe or hook on port %s, and that request lacks TCP: add tcp to it, or write an exec", c.Name, &port)
			case request != nil && (!r.Mutate || !r.Probes && request.ContainerPort == 0):
				return fmt.Errorf("container %s has a probe or hook on port %s, and to follow the request %s it %s", c.Name, &port, request.Name, withoutHelper)
			case request != nil && request.ContainerPort == 0 && hidesHelper(c):
				return fmt.Errorf("container %s mounts a volume at %s, where the helper for its probe or hook on port %s goes: mount that volume elsewhere", c.Name, helperDir, &port)
			case h.runsHelper() && !mountsHelperDir(c) && (!r.Mutate || !r.Probes):
				return fmt.Errorf("container %s runs %s, which %s", c.Name, helperPath, withoutHelper)
			}
		}
	}
	return nil
}

// followProbes points each probe and hook at the port that the process listens on. If that number is known
// already, the kubelet can go on making the connection. Otherwise the helper makes it from inside the container.
func (m *mutation) followProbes() {
	t := targetsIn(m.pod, m.requests)
	var first *v1.Container
	for c := range podports.Lifelong(m.pod) {
		for _, h := range handlersOf(c) {
			switch r, offset := t.of(c, h); {
			case r == nil:
				m.keepNumber(t, c, h)
			case r.Protocols&podports.TCP == 0:
			case r.ContainerPort != 0:
				h.setPort(r.ContainerPort + offset)
				m.overruled = true
			case m.Probes:
				h.useHelper(r.Name, offset)
				m.overruled = true
			}
			if h.runsHelper() && m.Probes {
				m.aimHelper(h.action().Exec, t.named(h.helperPort()))
				if !mountsHelperDir(c) {
					first = cmp.Or(first, c)
					c.VolumeMounts = append(c.VolumeMounts, v1.VolumeMount{Name: helperName, MountPath: helperDir, ReadOnly: true})
					c.Env = append(c.Env, v1.EnvVar{Name: podIPVariable, ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "status.podIP"}}})
				}
			}
		}
	}
	if first != nil && m.addEmptyDir(helperName, v1.StorageMediumDefault) {
		installer := m.helper(helperName, first)
		installer.Command = []string{"/probe", "install", helperDir}
		installer.VolumeMounts = []v1.VolumeMount{{Name: helperName, MountPath: helperDir}}
	}
}

// keepNumber gives a handler for another host the number of its named port, if a request is about to replace that port.
func (m *mutation) keepNumber(t targets, c *v1.Container, h handler) {
	_, port, _ := h.address()
	if r, offset := t.ofPort(c, h); r != nil && port.Type == intstr.String {
		h.setPort(r.OldPort + offset)
		m.overruled = true
	}
}

func mountsHelperDir(c *v1.Container) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(mount v1.VolumeMount) bool { return mount.MountPath == helperDir })
}

// hidesHelper reports whether the container has a volume of its own in the helper's place.
func hidesHelper(c *v1.Container) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(mount v1.VolumeMount) bool {
		return path.Clean(mount.MountPath) == helperDir && mount.Name != helperName
	})
}

// aimHelper tells a command that the author wrote where the process listens, if that is not on the assigned number.
func (m *mutation) aimHelper(exec *v1.ExecAction, r *podports.Request) {
	if r == nil || r.ContainerPort == 0 {
		return
	}
	if flag := "--number=" + strconv.Itoa(r.ContainerPort); !slices.Contains(exec.Command, flag) {
		exec.Command, m.overruled = append(exec.Command, flag), true
	}
}

// useHelper turns the handler into a command that does the same on a request's port.
func (h handler) useHelper(request string, offset int) {
	var kind string
	var flags []string
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	if offset > 0 {
		add("offset", strconv.Itoa(offset))
	}
	switch a := h.action(); {
	case a.HTTPGet != nil:
		kind = "http"
		add("host", a.HTTPGet.Host)
		add("scheme", string(a.HTTPGet.Scheme))
		add("protocol", string(ptr.Deref(a.HTTPGet.Protocol, "")))
		add("path", a.HTTPGet.Path)
		for _, header := range a.HTTPGet.HTTPHeaders {
			add("header", header.Name+":"+header.Value)
		}
	case a.TCPSocket != nil:
		kind = "tcp"
		add("host", a.TCPSocket.Host)
	case a.GRPC != nil:
		kind = "grpc"
		add("service", ptr.Deref(a.GRPC.Service, ""))
		if ptr.Deref(a.GRPC.Mode, "") == v1.GRPCProbeModeTLS {
			add("scheme", string(v1.URISchemeHTTPS))
		}
	}
	if h.hook != nil {
		*h.hook = v1.LifecycleHandler{Exec: &v1.ExecAction{Command: append([]string{helperPath, "hook", "--port=" + request}, flags...)}}
		return
	}
	command := []string{helperPath, kind, "--port=" + request, fmt.Sprintf("--timeout=%ds", max(h.probe.TimeoutSeconds, 1))}
	for _, flag := range flags {
		command = append(command, asText(flag))
	}
	h.probe.ProbeHandler = v1.ProbeHandler{Exec: &v1.ExecAction{Command: command}}
}

// asText escapes an argument of a container or of a probe, in which the kubelet expands $(NAME) and $$. In a hook it does not.
func asText(argument string) string { return strings.ReplaceAll(argument, "$", "$$") }
