package admission

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// This file has the rules for pods that share a number with a group.

// TemplateUID stands in for the UID of a controller that has yet to make its pods.
const TemplateUID = "template"

// Member returns a copy of the workload's pod that has the owner and the labels which its controller will give the pod
// with this index. Only a pod that asks for a group's number gets them, because only that depends on them.
// missing has the labels that the option group names, and that nothing is known to add. The pod has made-up values for those.
func (w Workload) Member(index int) (pod *v1.Pod, missing []string) {
	if pod = w.Pod.DeepCopy(); !podports.AsksForGroup(pod) {
		return pod, nil
	}
	owner := metav1.OwnerReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: w.Kind, Name: "workload", UID: TemplateUID}
	if len(w.Outer) > 0 && w.Outer[0].Name != "" {
		owner.Name = w.Outer[0].Name
	}
	position := ""
	if w.Indexes > 0 || w.Kind == "StatefulSet" {
		position = strconv.Itoa(index)
	}
	label := func(value string, keys ...string) {
		for _, key := range keys {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
		}
	}
	// The workload's name stands in for the UIDs and hashes, which are not known yet.
	token := strings.TrimRight(fmt.Sprintf("%.63s", owner.Name), "-.")
	switch w.Kind {
	case "Job", "CronJob":
		owner.APIVersion, owner.Kind = batchv1.SchemeGroupVersion.String(), "Job"
		label(token, batchv1.JobNameLabel, "job-name", batchv1.ControllerUidLabel, "controller-uid")
	case "StatefulSet":
		label(token, appsv1.ControllerRevisionHashLabelKey)
		label(owner.Name+"-"+position, appsv1.StatefulSetPodNameLabel)
	case "DaemonSet":
		label(token, appsv1.ControllerRevisionHashLabelKey)
	case "Deployment", "ReplicaSet":
		owner.Kind = "ReplicaSet"
		label(token, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	return pod, podports.AsMember(pod, owner, position)
}

func (w Workload) isJob() bool { return w.Kind == "Job" || w.Kind == "CronJob" }

// checkFollowers refuses a workload whose members after the first would be refused.
func (r Rules) checkFollowers(w Workload) error {
	if w.Indexes == 1 || !podports.AsksForGroup(w.Pod) {
		return nil
	}
	follower, _ := w.Member(1)
	_, err := r.AdmitPod(follower)
	return err
}

// checkToldHandlers refuses a probe or hook on a number that the pod is only told. On the host network it would reach whichever pod holds the number there.
func checkToldHandlers(pod *v1.Pod, requests []podports.Request) error {
	if !pod.Spec.HostNetwork || !slices.ContainsFunc(requests, isTold) {
		return nil
	}
	t := targetsIn(pod, requests)
	for c := range podports.Lifelong(pod) {
		for _, h := range handlersOf(c) {
			host, _, _ := h.address()
			if request, _ := t.of(c, h); request != nil && request.Told && isOwnNode(host) {
				return fmt.Errorf("container %s has a probe or hook on the request %s, which only the group's leader holds: probe another port, or drop leader so that every member holds it", c.Name, request.Name)
			}
		}
	}
	return nil
}

func isTold(r podports.Request) bool { return r.Told }

// markTold lists the requests that the pod's resources leave out. The scheduler would otherwise
// let a pod hold a port outside its quota, if its labels were changed to make it the leader.
func (m *mutation) markTold() {
	var names []string
	for _, r := range m.requests {
		if r.Told && m.Capacity {
			names = append(names, r.Name)
		}
	}
	if len(names) > 0 {
		m.pod.Annotations[podports.ToldKey] = strings.Join(names, ",")
	}
}

// rendezvousVariable is where PyTorch and the launchers built on it look for rank 0's port.
const rendezvousVariable = "MASTER_PORT"

// unsharedRendezvous finds a request whose number every rank takes for rank 0's, although each gets its own.
func unsharedRendezvous(pod *v1.Pod, requests []podports.Request) string {
	for _, r := range requests {
		reference := "$(" + podports.Variable(r.Name) + ")"
		delivers := r.Env == rendezvousVariable || strings.Contains(pod.Annotations[podports.EnvPrefix+rendezvousVariable], reference)
		for c := range allContainers(pod) {
			delivers = delivers || slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool {
				return v.Name == rendezvousVariable && (strings.Contains(v.Value, reference) || podports.AnnotationRead(v) == podports.PortPrefix+r.Name)
			})
		}
		if delivers && !r.Shared && r.Port == 0 {
			return fmt.Sprintf("the request %s gives each pod a %s of its own, so the ranks will not find each other: add the options group,leader to give them all rank 0's", r.Name, rendezvousVariable)
		}
	}
	return ""
}
