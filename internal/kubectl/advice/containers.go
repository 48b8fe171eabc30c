package advice

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hostports.dev/scheduler/internal/ports/podports"
)

// This file searches commands, arguments and environment variables.

// maxAdvisedLen is the longest value of a variable that is repeated in an annotation, in bytes.
const maxAdvisedLen = 200

func (r *review) containers() []v1.Container {
	return slices.Concat(r.pod.Spec.InitContainers, r.pod.Spec.Containers)
}

func (r *review) searchContainers() {
	// A copy of a stored pod has the helper, which is told the old numbers.
	containers := slices.DeleteFunc(r.containers(), func(c v1.Container) bool { return c.Name == podports.RenderContainer })
	// An annotation sets a variable in every container, so it serves only where they agree on its value.
	environments, values := make([]map[string]variable, len(containers)), map[string]map[string]bool{}
	for i := range containers {
		environments[i] = r.environment(&containers[i])
		for name, v := range environments[i] {
			if values[name] == nil {
				values[name] = map[string]bool{}
			}
			values[name][v.value] = true
		}
	}
	for i, c := range containers {
		where := "container " + c.Name + ", "
		for j, word := range c.Command {
			r.searchText(word, fmt.Sprintf("%scommand[%d]", where, j), "$(%s) in its place")
		}
		for j, word := range c.Args {
			r.searchText(word, fmt.Sprintf("%sargs[%d]", where, j), "$(%s) in its place")
		}
		for field, action := range actionsOf(&c) {
			if action.Exec != nil { // the kubelet does not expand our variables there
				r.searchText(strings.Join(action.Exec.Command, " "), where+field, "$%s in its place, in a command that sh -c runs")
			}
		}
		for _, name := range slices.Sorted(maps.Keys(environments[i])) {
			r.searchVariable(where, name, environments[i][name], len(values[name]) == 1)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.written)) {
		if strings.HasPrefix(key, podports.EnvPrefix) {
			r.searchText(r.written[key], "annotation "+key, "$(%s) in its place")
		}
	}
}

// searchText takes a format for what to write, given the variable's name.
func (r *review) searchText(content, where, format string) {
	for _, old := range r.distinct(content) {
		if name := old.variable(); name != "" {
			r.report(old, where, fmt.Sprintf(format, name))
		} else {
			r.report(old, where, fmt.Sprintf("%s plus %d, which no variable gives: add a request with replaces=%d if it can leave the block", podports.Variable(old.request.Name), old.offset, old.number))
		}
	}
}

// variable is the value that a container's variable has as it is written.
type variable struct {
	value string
	// from is nil for a value in the pod itself.
	from *source
}

// environment leaves out the variables that admission is going to set.
func (r *review) environment(c *v1.Container) map[string]variable {
	all := map[string]variable{}
	addAll := func(prefix string, secret bool, name string) {
		from, data := r.read(secret, name)
		for key, value := range data {
			all[prefix+key] = variable{value, &from}
		}
	}
	for _, bulk := range c.EnvFrom {
		if bulk.ConfigMapRef != nil {
			addAll(bulk.Prefix, false, bulk.ConfigMapRef.Name)
		} else if bulk.SecretRef != nil {
			addAll(bulk.Prefix, true, bulk.SecretRef.Name)
		}
	}
	for _, own := range c.Env {
		switch ref := own.ValueFrom; {
		case ref != nil && ref.ConfigMapKeyRef != nil:
			from, data := r.read(false, ref.ConfigMapKeyRef.Name)
			all[own.Name] = variable{data[ref.ConfigMapKeyRef.Key], &from}
		case ref != nil && ref.SecretKeyRef != nil:
			from, data := r.read(true, ref.SecretKeyRef.Name)
			all[own.Name] = variable{data[ref.SecretKeyRef.Key], &from}
		default:
			all[own.Name] = variable{value: own.Value}
		}
	}
	maps.DeleteFunc(all, func(name string, _ variable) bool {
		_, annotated := r.written[podports.EnvPrefix+name]
		return annotated || slices.ContainsFunc(r.requests, func(request podports.Request) bool { return request.Env == name })
	})
	return all
}

func (r *review) searchVariable(where, name string, v variable, sameEverywhere bool) {
	where += "variable " + name
	inPlace := "$(%s) in its place"
	if v.from != nil {
		where, inPlace = where+" from "+v.from.String(), "the variable in the container's env, with $(%s) in the number's place"
	}
	key := podports.EnvPrefix + name
	value, ok := r.rewrite(v)
	if !ok || !sameEverywhere || podports.CheckVariable(name) != nil || len(validation.IsQualifiedName(key)) > 0 {
		r.searchText(v.value, where, inPlace)
		return
	}
	for _, old := range r.distinct(v.value) {
		r.annotate(key, value)
		r.report(old, where, "the annotation "+key)
	}
}

// rewrite returns a variable's value with our variables in place of the old numbers, and whether an annotation can give that.
func (r *review) rewrite(v variable) (string, bool) {
	value := strings.TrimSpace(v.value)
	// In an annotation, a reference to another variable is only text.
	if len(value) > maxAdvisedLen || strings.ContainsAny(value, "$\n") {
		return "", false
	}
	var rewritten strings.Builder
	done, kept := 0, 0
	for m := range r.matches(value) {
		if m.variable() == "" {
			return "", false
		}
		rewritten.WriteString(value[done:m.start] + "$(" + m.variable() + ")")
		done, kept = m.end, kept+m.start-done
	}
	if kept += len(value) - done; kept > 0 && v.from != nil && v.from.secret {
		return "", false
	}
	return rewritten.String() + value[done:], true
}

// actionsOf yields what a container's probes and hooks do, each with the name of its field.
func actionsOf(c *v1.Container) iter.Seq2[string, v1.ProbeHandler] {
	return func(yield func(string, v1.ProbeHandler) bool) {
		for i, probe := range [...]*v1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			if probe != nil && !yield([...]string{"startupProbe", "livenessProbe", "readinessProbe"}[i], probe.ProbeHandler) {
				return
			}
		}
		if c.Lifecycle == nil {
			return
		}
		for i, hook := range [...]*v1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil && !yield([...]string{"postStart", "preStop"}[i], v1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}) {
				return
			}
		}
	}
}
