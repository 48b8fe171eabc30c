package podports

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// CheckApplied returns an error if one of the pod's requests has an option that admission
// should have carried out and has not, as where the chart is not installed.
func CheckApplied(pod *v1.Pod, requests []Request) error {
	const needsAdmission = "needs the chart's admission webhook, with policies.mutate"
	for _, r := range requests {
		isStillFixed := func(port v1.ContainerPort) bool {
			return int(port.ContainerPort) == r.OldPort && ProtocolOf(port.Protocol)&r.Protocols != 0 && port.HostPort != 0
		}
		hasVariable := func(c v1.Container) bool {
			return slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool { return v.Name == r.Env && AnnotationRead(v) == PortPrefix+r.Name })
		}
		switch {
		case r.OldPort != 0 && slices.ContainsFunc(Declared(pod), isStillFixed):
			fix := "remove its hostPort"
			if pod.Spec.HostNetwork {
				fix = "remove the port"
			}
			return r.Errorf("the port %s is still declared, because removing it %s: %s", r.Replaces, needsAdmission, fix)
		case r.Env != "" && !slices.ContainsFunc(pod.Spec.Containers, hasVariable):
			return r.Errorf("env %s: drop it, and give the container the variable %s with a fieldRef to %s", needsAdmission, r.Env, fieldPath(PortPrefix+r.Name))
		case r.Files != "" && !slices.ContainsFunc(pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == RenderContainer }):
			return r.Errorf("file %s: drop it, and write the file from the variable %s", needsAdmission, Variable(r.Name))
		}
	}
	return nil
}
