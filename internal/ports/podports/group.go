package podports

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/portset"
)

// This file says which group a pod belongs to, and whether it leads that group.

// The labels that the controllers of LeaderWorkerSet and JobSet give their pods.
const (
	lwsName        = "leaderworkerset.sigs.k8s.io/name"
	lwsGroupIndex  = "leaderworkerset.sigs.k8s.io/group-index"
	lwsGroupKey    = "leaderworkerset.sigs.k8s.io/group-key"
	lwsWorkerIndex = "leaderworkerset.sigs.k8s.io/worker-index"
	jobSetName     = "jobset.sigs.k8s.io/jobset-name"
	jobSetUID      = "jobset.sigs.k8s.io/jobset-uid"
)

// maxGroupLen keeps a record with MaxRequests groups within MaxRecordLen.
const maxGroupLen = 110

// join fills in Group and Told for a request with the option group.
func (r *Request) join(pod *v1.Pod) error {
	group, err := groupOf(pod, r.GroupLabel)
	if err != nil {
		return err
	}
	if len(group) > maxGroupLen {
		group = fmt.Sprintf("%.*s~%.8x", maxGroupLen-17, group, sha256.Sum256([]byte(group)))
	}
	r.Group = group
	switch {
	case !r.HasLeader:
	case r.LeaderLabel != "":
		value, has := pod.Labels[r.LeaderLabel]
		r.Told = !has || value != r.LeaderValue
	default:
		index, has := Index(pod)
		if !has {
			return errors.New("leader means the member with index 0, and the pod has no index: give its Job completionMode: Indexed, or name the leader with leader=LABEL:VALUE")
		}
		r.Told = index != "0"
	}
	if r.HasLeader && !r.Told && slices.Contains(strings.Split(pod.Annotations[ToldKey], ","), r.Name) {
		return errors.New("the pod was not the leader when its ports were counted, and its labels have changed since: replace the pod")
	}
	return nil
}

// groupOf returns a name for the pod's group that is unique in its namespace, such as "Job/train@1a2b3c4d" or "job-id=7".
func groupOf(pod *v1.Pod, label string) (string, error) {
	labels, owner := pod.Labels, metav1.GetControllerOfNoCopy(pod)
	switch {
	case label != "" && labels[label] == "":
		return "", fmt.Errorf("the pod lacks a value for the label %s, which group names: give every member of the group that label", label)
	case label != "":
		return label + "=" + labels[label], nil
	case labels[lwsName] != "" && labels[lwsGroupIndex] != "":
		return "LeaderWorkerSet/" + labels[lwsName] + "/" + labels[lwsGroupIndex], nil
	case labels[lwsGroupKey] != "":
		return "LeaderWorkerSet/" + labels[lwsGroupKey], nil
	case labels[lwsName] != "":
		// One StatefulSet controls the leaders of all the groups, so it cannot stand in.
		return "", errors.New("the pod belongs to a LeaderWorkerSet and lacks the label " + lwsGroupIndex + ": check LeaderWorkerSet's webhook")
	case labels[jobSetName] != "":
		return withUID("JobSet/"+labels[jobSetName], labels[jobSetUID]), nil
	case owner == nil && strings.Contains(labels[appsv1.StatefulSetPodNameLabel], "-"):
		// A pod that is restored from a backup has no owner until its StatefulSet adopts it.
		name := labels[appsv1.StatefulSetPodNameLabel]
		return "StatefulSet/" + name[:strings.LastIndex(name, "-")], nil
	case owner == nil:
		return "", errors.New("group means the pods of one controller, and the pod has none: write group=LABEL, and give every member that label")
	case owner.Kind == "StatefulSet":
		// A StatefulSet is deleted and created again to change its volumes, and adopts its pods.
		return owner.Kind + "/" + owner.Name, nil
	}
	return withUID(owner.Kind+"/"+owner.Name, string(owner.UID)), nil
}

// withUID tells a workload from an earlier one of the same name, whose pods may still run.
func withUID(name, uid string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s@%.8s", name, uid), "@")
}

// Index returns the pod's index in its LeaderWorkerSet's group, its Indexed Job or its StatefulSet.
func Index(pod *v1.Pod) (index string, ok bool) {
	labels := pod.Labels
	if labels[lwsName] != "" || labels[lwsGroupKey] != "" {
		index = labels[lwsWorkerIndex] // the StatefulSet's index of a leader is that of its group
	} else {
		index = cmp.Or(labels[batchv1.JobCompletionIndexAnnotation], pod.Annotations[batchv1.JobCompletionIndexAnnotation], labels[appsv1.PodIndexLabel])
	}
	return index, index != ""
}

// HoldsAny reports whether a pod with these requests holds any port for them, and is not only told their numbers.
func HoldsAny(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return !r.Told })
}

// AsksForGroup reports whether any of the pod's requests has the option group, whether or not the pod has a group.
func AsksForGroup(pod *v1.Pod) bool { return len(groupRequests(pod)) > 0 }

func groupRequests(pod *v1.Pod) (requests []Request) {
	for key, value := range pod.Annotations {
		if IsRequestKey(key) && strings.Contains(fold(value), "group") { // this spares other pods the parsing
			if r, _ := parseAnnotation(key, value); r.Shared {
				requests = append(requests, r)
			}
		}
	}
	return requests
}

// AsMember gives a pod that was made from a template what its controller will add: an owner, and an index unless
// that is empty. It returns the labels that group names and the template lacks, for which it has made up a value.
func AsMember(pod *v1.Pod, owner metav1.OwnerReference, index string) (missing []string) {
	supply := func(label, value string) {
		if pod.Labels[label] == "" {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, label, value)
		}
	}
	owner.Controller = new(true)
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	if pod.Labels[lwsName] != "" {
		supply(lwsGroupIndex, "0")
		supply(lwsGroupKey, "0")
		supply(lwsWorkerIndex, "1") // the leaders' template has its own
	}
	if index != "" && owner.Kind == "StatefulSet" {
		supply(appsv1.PodIndexLabel, index)
	} else if index != "" {
		supply(batchv1.JobCompletionIndexAnnotation, index)
	}
	for _, r := range groupRequests(pod) {
		if r.GroupLabel != "" && pod.Labels[r.GroupLabel] == "" {
			missing = append(missing, r.GroupLabel)
			supply(r.GroupLabel, "any")
		}
	}
	slices.Sort(missing)
	return missing
}

// SharedPorts returns the numbers that a bound pod has in common with its groups, whether it holds them or
// is only told them. If the record cannot be read, it goes by the pod's labels and port annotations.
func SharedPorts(pod *v1.Pod) (ports []Assigned) {
	if pod.Spec.NodeName == "" || !AsksForGroup(pod) {
		return nil
	}
	record, err := RecordOf(pod)
	if err != nil && !errors.Is(err, ErrNoRecord) {
		requests, _ := Requests(pod) // a bad request was never answered
		for _, r := range requests {
			if first, ok := portset.ParsePort(pod.Annotations[PortPrefix+r.Name]); ok && isSpan(int(first), r.Count) {
				record.Ports = append(record.Ports, r.Assign(int(first)))
			}
		}
	}
	return slices.DeleteFunc(record.Ports, func(a Assigned) bool { return a.Group == "" })
}

// Differs says how the request differs from the one with which its group was given a number, or returns "".
// Options that concern only the pod itself, such as env and replaces, may differ.
func (r Request) Differs(number Assigned) string {
	switch {
	case r.Pool != number.Pool:
		return fmt.Sprintf("pool=%s, and this pod pool=%s", number.Pool, r.Pool)
	case r.Protocols != number.Protocols:
		return fmt.Sprintf("%s, and this pod %s", number.Protocols, r.Protocols)
	case r.Count != number.Count:
		return fmt.Sprintf("count=%d, and this pod count=%d", number.Count, r.Count)
	case number.Port%r.Align != 0:
		return fmt.Sprintf("the port %d, and this pod align=%d", number.Port, r.Align)
	}
	return ""
}
