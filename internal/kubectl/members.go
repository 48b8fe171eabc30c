package kubectl

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/allocator"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file tries pods that share a number with a group. Unlike other replicas they are not all alike: the
// first chooses the number, those that hold it need a node each, and those that are only told need nothing.

// forAdmission returns the workload with a pod of its template, which has the workload's name.
func (w *workload) forAdmission(pod *v1.Pod) admission.Workload {
	return admission.Workload{Kind: w.kind, Outer: []metav1.ObjectMeta{{Name: pod.Name}}, Indexes: w.jobIndexes, Pod: pod}
}

// member returns the workload's pod of this index. Pods without a group are all alike, and share the template.
func (w *workload) member(template *v1.Pod, index int) *v1.Pod {
	if !podports.AsksForGroup(template) {
		return template
	}
	// The template may be an admitted member already, with an index of its own.
	template = template.DeepCopy()
	delete(template.Annotations, podports.ToldKey)
	delete(template.Labels, map[string]string{"Job": batchv1.JobCompletionIndexAnnotation, "StatefulSet": appsv1.PodIndexLabel}[w.kind])
	pod, missing := w.forAdmission(template).Member(index)
	for _, label := range missing {
		delete(pod.Labels, label) // so that the pod is refused, as the real ones will be
	}
	return pod
}

// nextMembers returns the next n pods that the subject is going to make, in the order of their indexes.
func (s *subject) nextMembers(n int) (pods []*v1.Pod) {
	if s.workload == nil {
		return []*v1.Pod{s.pod}
	}
	running := sets.New[string]()
	for _, pod := range s.staying() {
		if pod.Member != nil {
			running.Insert(pod.Member.Index)
		}
	}
	for index := s.workload.firstOrdinal; len(pods) < n; index++ {
		if !running.Has(strconv.Itoa(index)) {
			pods = append(pods, s.workload.member(s.pod, index))
		}
	}
	return pods
}

// groupNumber returns what the pods that exist or are planned have been given for a request of their group. s may be nil.
func (d *dryRun) groupNumber(s *subject, namespace, group, request string) (podports.Assigned, bool) {
	for _, node := range d.snapshot.Nodes {
		for _, pod := range node.Pods {
			for _, number := range pod.Numbers() {
				if pod.Namespace == namespace && number.Name == request && s.sharesWith(pod, number.Group == group) {
					return number, true
				}
			}
		}
	}
	return podports.Assigned{}, false
}

// sharesWith reports whether the subject's new pods get their number from this pod.
func (s *subject) sharesWith(pod *cluster.Pod, sameName bool) bool {
	switch {
	case s == nil || s.own[pod.UID] == nil:
		return sameName
	case s.replacesOwn(): // the number outlasts a rollout only if another member is there meanwhile
		return sameName && len(s.own) > 1
	}
	return true // the name of the group may have a UID or a hash, which a template lacks
}

// newMemberTrial is newTrial with the survey by which the first member of a group finds a number that is free on many nodes.
func (d *dryRun) newMemberTrial(ctx context.Context, s *subject, pod *v1.Pod, nodes []*cluster.Node) (*trial, *allocator.Refusal, error) {
	t, refusal, err := d.newTrial(ctx, s, pod)
	if refusal != nil || err != nil {
		return t, refusal, err
	}
	survey := allocator.NewSurvey(t.demand, func() (numbers []podports.Holding) {
		for _, node := range nodes {
			for _, other := range node.Pods {
				for _, number := range other.Numbers() {
					numbers = append(numbers, number.Holding())
				}
			}
		}
		return numbers
	})
	if survey != nil {
		for _, node := range nodes {
			survey.Count(new(node.Ports()), d.excludes(ctx, pod, node) == "")
		}
		t.demand, refusal = survey.Demand(nil)
	}
	return t, refusal, nil
}

// fillGroup is fill for the members of a group. nodes are all nodes, and open those that the pods may run on.
func (d *dryRun) fillGroup(ctx context.Context, s *subject, nodes, open []*cluster.Node, wanted int) (placed int, err error) {
	// groupNumber has to see both the pods that make way, and those that are planned here.
	before := d.snapshot.Nodes
	d.snapshot.Nodes = slices.Concat(nodes, before)
	defer func() { d.snapshot.Nodes = before }()

	for members := s.nextMembers(wanted); len(members) > 0 && wanted > 0; {
		// Once the first member has chosen the number, a run of members with the same requests can share a trial.
		alike := 1
		for placed > 0 && alike < len(members) && sameRequests(members[0], members[alike]) {
			alike++
		}
		t, refusal, err := d.newMemberTrial(ctx, s, members[0], nodes)
		if err != nil {
			return 0, err
		}
		if refusal == nil {
			n, rest, err := d.fill(ctx, s, t, slices.Clone(open), alike)
			if err != nil {
				return 0, err
			}
			if placed += n; s.workload != nil && s.workload.everyNode {
				open = rest
			}
		}
		for first := members[0]; placed == 0 && alike < len(members) && sameRequests(first, members[alike]); {
			alike++ // they would fare no better
		}
		members = members[alike:]
	}
	return placed, nil
}

func sameRequests(a, b *v1.Pod) bool {
	ofA, _ := podports.Requests(a) // newTrial reports a bad request
	ofB, _ := podports.Requests(b)
	return slices.EqualFunc(ofA, ofB, func(a, b podports.Request) bool { return a.Group == b.Group && a.Told == b.Told })
}
