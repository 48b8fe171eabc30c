package view

import (
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
)

// mistakesKey exists only in the cache, and is no valid key, so no real pod has it. It keeps what can be told only from the whole pod.
const mistakesKey = " mistakes"

// Mistakes returns what admission.Mistakes said of a cached pod before it was shrunk.
func Mistakes(pod *v1.Pod) []string {
	return strings.FieldsFunc(pod.Annotations[mistakesKey], func(r rune) bool { return r == 0 })
}

// IsAgent reports whether the pod is a node's agent.
func IsAgent(pod *v1.Pod) bool {
	return pod.Spec.HostNetwork && pod.Spec.ServiceAccountName == forwarding.AgentName
}

// IsWiper reports whether the pod says that it removes a node's forwarding rules. Only one in the controller's namespace can be believed.
func IsWiper(pod *v1.Pod) bool {
	return pod.Spec.HostNetwork && pod.Labels["app.kubernetes.io/name"] == forwarding.WiperName
}

// ShrinkPod returns the pod as the cache holds it, which is all that the rules in internal/ports read.
func ShrinkPod(pod *v1.Pod) *v1.Pod {
	small := &v1.Pod{
		ObjectMeta: shrinkMeta(&pod.ObjectMeta),
		Spec: v1.PodSpec{
			NodeName: pod.Spec.NodeName, SchedulerName: pod.Spec.SchedulerName, HostNetwork: pod.Spec.HostNetwork,
			Hostname: pod.Spec.Hostname, Subdomain: pod.Spec.Subdomain,
			Containers: shrinkContainers(pod.Spec.Containers), InitContainers: shrinkContainers(pod.Spec.InitContainers),
		},
		Status: v1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		small.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == v1.PodReady || c.Type == podports.ForwardedGate {
			small.Status.Conditions = append(small.Status.Conditions, v1.PodCondition{Type: c.Type, Status: c.Status})
		}
	}
	if IsAgent(pod) {
		small.Spec.ServiceAccountName, small.Status.ContainerStatuses = pod.Spec.ServiceAccountName, pod.Status.ContainerStatuses
	}
	mistakes, shrunk := pod.Annotations[mistakesKey]
	if !shrunk {
		mistakes = strings.Join(admission.Mistakes(pod), "\x00")
	}
	if mistakes != "" {
		metav1.SetMetaDataAnnotation(&small.ObjectMeta, mistakesKey, mistakes)
	}
	return small
}

func shrinkContainers(containers []v1.Container) (small []v1.Container) {
	for i := range containers {
		c := &containers[i]
		if requests := ourResources(c.Resources.Requests); requests != nil || len(c.Ports) > 0 {
			small = append(small, v1.Container{Name: c.Name, Ports: c.Ports, RestartPolicy: c.RestartPolicy, Resources: v1.ResourceRequirements{Requests: requests}})
		}
	}
	return small
}

const (
	byNode  = "node"
	byPorts = "ports"
	// portsInGroup is how many neighbouring ports share an entry of the index byPorts, so that a block takes few.
	portsInGroup = 64
)

// PodIndexes are the cache's indexes of pods, by name. They find nothing if the list is limited to a namespace: see halfIndexed.
var PodIndexes = map[string]client.IndexerFunc{
	byNode:  func(pod client.Object) []string { return []string{Unpack(pod).(*v1.Pod).Spec.NodeName} },
	byPorts: func(pod client.Object) []string { return portGroups(Unpack(pod).(*v1.Pod)) },
}

// portGroups returns a bound pod's keys in the index byPorts.
func portGroups(pod *v1.Pod) (groups []string) {
	if pod.Spec.NodeName == "" {
		return nil
	}
	for _, h := range Assigned(pod) {
		for i := int(h.Ports.First) / portsInGroup; i <= int(h.Ports.Last)/portsInGroup; i++ {
			groups = append(groups, strconv.Itoa(i))
		}
	}
	return groups
}

// Assigned returns what a pod holds, apart from its static ports.
func Assigned(pod *v1.Pod) []podports.HeldPort {
	held, _ := podports.Held(pod) // a pod with a damaged record still holds ports
	return slices.DeleteFunc(held, func(h podports.HeldPort) bool { return h.Source == podports.FromHostPort })
}

// OnNode selects the pods of a node, or with "" those that have none.
func OnNode(node string) client.MatchingFields { return client.MatchingFields{byNode: node} }

// AssignedNear selects the pods that have been assigned a port, and some that have one close to it.
func AssignedNear(port int) client.MatchingFields {
	return client.MatchingFields{byPorts: strconv.Itoa(port / portsInGroup)}
}
