package admission

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/text"
)

// This file gives containers their ports as environment variables.

const (
	// maxVariables is how many variables admission adds to a pod's containers, and again to its init containers.
	maxVariables = 5000
	// maxTextLen is the longest value of an annotation that sets a variable, in bytes.
	maxTextLen = 4096
)

// addVariables puts our variables first in each container, so that $(HOSTPORT_NAME) expands in its own. A container's
// own HOSTPORT_ variable is left alone. One that the author has told us to set is removed, because the last entry would win.
func (m *mutation) addVariables() {
	standard, chosen := podports.Variables(m.requests), chosenVariables(m.pod, m.requests)
	wanted := map[string]v1.EnvVar{}
	for _, variable := range chosen {
		wanted[variable.Name] = variable
	}
	for c := range allContainers(m.pod) {
		has := make(map[string]bool, len(c.Env))
		c.Env = slices.DeleteFunc(c.Env, func(own v1.EnvVar) bool {
			if ours, ok := wanted[own.Name]; ok && !isSame(own, ours) {
				m.overruled = true
				return true
			}
			has[own.Name] = true
			return false
		})
		missing := slices.DeleteFunc(slices.Concat(standard, chosen), func(v v1.EnvVar) bool { return has[v.Name] })
		c.Env = append(missing, c.Env...)
		movePastReferences(c.Env, wanted)
	}
}

func isSame(a, b v1.EnvVar) bool {
	return a.Value == b.Value && (a.ValueFrom == nil) == (b.ValueFrom == nil) && podports.AnnotationRead(a) == podports.AnnotationRead(b)
}

// movePastReferences moves our variables that refer to others behind any of those that the container declares itself.
// The kubelet expands only what comes earlier in the list.
func movePastReferences(env []v1.EnvVar, chosen map[string]v1.EnvVar) {
	if len(chosen) == 0 {
		return
	}
	last := -1
	for i, variable := range env {
		if strings.HasPrefix(variable.Name, podports.VariablePrefix) {
			last = i
		}
	}
	refers := func(v v1.EnvVar) int {
		if reference.MatchString(chosen[v.Name].Value) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(env[:last+1], func(a, b v1.EnvVar) int { return refers(a) - refers(b) })
}

// chosenVariables returns the variables whose names the author chose, by the option env or by an annotation.
func chosenVariables(pod *v1.Pod, requests []podports.Request) (variables []v1.EnvVar) {
	for _, r := range requests {
		if r.Env != "" {
			variables = append(variables, podports.FromAnnotation(r.Env, podports.PortPrefix+r.Name))
		}
	}
	for _, key := range variableKeys(pod) {
		// The kubelet would also expand other names, and halve "$$".
		value := referenceOrDollar.ReplaceAllStringFunc(strings.TrimSpace(pod.Annotations[key]), func(match string) string {
			if match == "$" {
				return "$$"
			}
			return match
		})
		variables = append(variables, v1.EnvVar{Name: key[len(podports.EnvPrefix):], Value: value})
	}
	return variables
}

var (
	// reference ignores case and spaces, so that $(hostport_web) is refused and not passed on as it stands.
	reference         = regexp.MustCompile(`(?i)\$\((\s*HOSTPORT_[^()]*)\)`)
	referenceOrDollar = regexp.MustCompile(reference.String() + `|\$`)
)

// isVariableKey ignores case, so that a key typed in capitals is refused instead of overlooked.
func isVariableKey(key string) bool {
	return len(key) >= len(podports.EnvPrefix) && strings.EqualFold(key[:len(podports.EnvPrefix)], podports.EnvPrefix)
}

// variableKeys returns the keys of the annotations that set a variable, in order.
func variableKeys(pod *v1.Pod) (keys []string) {
	for key := range pod.Annotations {
		if isVariableKey(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func checkVariables(pod *v1.Pod, requests []podports.Request) error {
	standard := podports.Variables(requests)
	var known []string
	for _, variable := range standard {
		known = append(known, variable.Name)
	}
	for _, key := range variableKeys(pod) {
		if err := checkVariable(key, pod.Annotations[key], requests, known); err != nil {
			return fmt.Errorf("annotation %s: %w", text.Quote(key), err)
		}
	}
	return nil
}

func checkVariable(key, value string, requests []podports.Request, known []string) error {
	name, lowerCase := strings.CutPrefix(key, podports.EnvPrefix)
	if !lowerCase {
		return fmt.Errorf("the key has capitals: write %s in lower case", podports.EnvPrefix)
	}
	if len(value) > maxTextLen {
		return fmt.Errorf("the value has %d bytes and the limit is %d: shorten it", len(value), maxTextLen)
	}
	if i := slices.IndexFunc(requests, func(r podports.Request) bool { return r.Env == name }); i >= 0 {
		return fmt.Errorf("the request %s also sets that variable: keep one of the two", requests[i].Name)
	}
	for _, match := range reference.FindAllStringSubmatch(value, -1) {
		if !slices.Contains(known, match[1]) {
			return fmt.Errorf("the pod has no variable %s: use one of %s", text.Quote(match[1]), strings.Join(known, ", "))
		}
	}
	return podports.CheckVariable(name)
}

// checkListen refuses a pod that seems to be told the assigned number in place of the one that it listens on, while the assigned
// port is forwarded to the old number. A media server that announces the port it listens on would be Ready, and get no media.
func checkListen(pod *v1.Pod, requests []podports.Request) error {
	// setBy has the variables that are set to a request's port and no more, and referredBy the text that does so.
	setBy, referredBy := map[string]*podports.Request{}, map[string]*podports.Request{}
	for i := range requests {
		r := &requests[i]
		if r.ContainerPort == 0 || r.Listen != "" {
			continue
		}
		if r.Files != "" {
			return askWhichPort(r, "file gives the process the assigned number")
		}
		setBy[r.Env], referredBy["$("+podports.Variable(r.Name)+")"] = r, r
	}
	for _, key := range variableKeys(pod) {
		if r := referredBy[strings.TrimSpace(pod.Annotations[key])]; r != nil {
			setBy[key[len(podports.EnvPrefix):]] = r
		}
	}
	for c := range allContainers(pod) {
		for _, own := range c.Env {
			if r := setBy[own.Name]; r != nil && strings.TrimSpace(own.Value) == strconv.Itoa(r.ContainerPort) {
				return askWhichPort(r, fmt.Sprintf("the variable %s becomes the assigned number", own.Name))
			}
		}
	}
	return nil
}

func askWhichPort(r *podports.Request, change string) error {
	assigned := "add listen=assigned"
	if r.Replaces == "" {
		assigned = `remove the port before the "/"`
	}
	return r.Errorf("%s in place of %d, and the assigned port is forwarded to %[2]d: %s if the process listens on what it is told, or add listen=declared if it only announces that", change, r.ContainerPort, assigned)
}
