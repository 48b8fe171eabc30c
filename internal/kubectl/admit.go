package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/ports/podports"
)

// This file takes a subject through admission, by dry runs of its object and of one of its pods.

func (o *explainOptions) admit(ctx context.Context, s *subject, in *input) error {
	if !s.live && s.object != nil && !s.exists {
		if err := o.tryApply(ctx, s); err != nil {
			return err
		}
	}
	if s.workload != nil && s.exists && s.workload.selector != nil {
		own, err := o.reader.Pods(ctx, cluster.Query{Namespace: s.pod.Namespace, Selector: metav1.FormatLabelSelector(s.workload.selector)})
		if err != nil {
			return err
		}
		s.own = own.Items
	}
	if !s.live && !s.admitted && s.refusal == "" && (s.object == nil || s.workload != nil) {
		if err := o.tryCreate(ctx, s, in); err != nil {
			return err
		}
	}
	if !s.live && !s.admitted {
		if err := o.admitHere(ctx, s); err != nil {
			return err
		}
	}
	for _, mistake := range admission.Mistakes(s.pod) {
		o.console.Warnf("%s", mistake)
	}
	return nil
}

// admitHere stands in for a dry run that gave no pod, with the functions that the controller serves.
func (o *explainOptions) admitHere(ctx context.Context, s *subject) error {
	if !podports.HasPorts(s.pod) && len(s.pod.Annotations) == 0 {
		return nil
	}
	rules, err := o.rulesFor(ctx, s.pod)
	if err != nil {
		return err
	}
	admit := rules.AdmitPod
	if s.workload != nil {
		admit = func(pod *v1.Pod) ([]string, error) { return rules.AdmitWorkload(s.workload.forAdmission(pod)) }
	}
	warnings, refusal := admit(s.pod)
	for _, warning := range warnings {
		o.console.Warnf("%s", warning)
	}
	if refusal == nil {
		return nil
	}
	if !s.isComplete() {
		s.refusal = cmp.Or(s.refusal, fmt.Sprintf("Admission would refuse it: %v.", refusal))
	}
	// The nodes are tried all the same, so that one run shows all that is in the way.
	rules.Validate, rules.StaticPorts = false, admission.Ignore
	_, err = rules.AdmitPod(s.pod)
	return err
}

func (o *explainOptions) rulesFor(ctx context.Context, pod *v1.Pod) (rules admission.Rules, err error) {
	if o.settings == nil {
		settings, seen, err := o.reader.Settings(ctx)
		if err != nil {
			return rules, err
		}
		if o.settings = &settings; !seen {
			o.console.Warnf("you cannot see the Deployment %s, so admission is taken to have the chart's default values", cluster.ControllerName)
			o.settings.SchedulerName = ""
		}
	}
	rules.Settings = *o.settings
	// Where the name is not known, the pod keeps its own, and the scheduler's profiles judge that.
	rules.SchedulerName = cmp.Or(rules.SchedulerName, pod.Spec.SchedulerName)
	if len(rules.Exposed(pod)) > 0 {
		catalog, err := o.catalog()
		if errors.Is(err, cluster.ErrPoolsUnseen) {
			return rules, nil
		} else if err != nil {
			return rules, err
		}
		profile, _ := catalog.Profile(rules.SchedulerName)
		rules.Pools = catalog.Table(profile, cluster.Unseen{})
	}
	return rules, nil
}

func (o *explainOptions) tryApply(ctx context.Context, s *subject) error {
	current, applied, err := o.reader.TryApply(ctx, s.object)
	s.exists, s.changed = current != nil, true
	if err != nil {
		return o.noteFailure(s, "kubectl apply", err)
	}
	if s.workload == nil {
		s.pod = &v1.Pod{}
		_, err := decode(applied.Object, s.pod)
		s.admitted, s.live = true, s.exists
		return err
	}
	if s.workload, err = workloadOf(applied); err != nil {
		return err
	}
	s.pod = s.workload.pod(s.pod.Namespace, s.pod.Name)
	if current != nil {
		before, err := workloadOf(current)
		s.changed = err != nil || !equality.Semantic.DeepEqual(before.template, s.workload.template)
		return err
	}
	return nil
}

func (o *explainOptions) tryCreate(ctx context.Context, s *subject, in *input) error {
	pod := s.pod.DeepCopy()
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "explain-", Labels: pod.Labels, Annotations: pod.Annotations}
	if podports.AsksForGroup(pod) {
		pod.OwnerReferences = s.pod.OwnerReferences
	}
	// Admission would miss what the files have yet to create.
	if in.others.Has("ServiceAccount/" + pod.Spec.ServiceAccountName) {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
	}
	if in.others.Has("PriorityClass/" + pod.Spec.PriorityClassName) {
		pod.Spec.PriorityClassName = ""
	}
	if pod.Spec.RuntimeClassName != nil && in.others.Has("RuntimeClass/"+*pod.Spec.RuntimeClassName) {
		pod.Spec.RuntimeClassName = nil
	}
	created, err := o.reader.TryCreate(ctx, pod)
	if refused, ok := errors.AsType[*cluster.Refused](err); ok && !s.isConclusive(refused) {
		err = errors.Join(cluster.ErrNotAsked, refused)
	}
	if err != nil {
		return o.noteFailure(s, "Its pods", err)
	}
	created.Name, created.UID, created.Status = s.pod.Name, "", v1.PodStatus{}
	// Admission steers a static port round the nodes that have it assigned, but a DaemonSet's pods cannot go round.
	if s.workload != nil && s.workload.everyNode && !podports.HasRequests(created) {
		created.Spec.Affinity = s.pod.Spec.Affinity
	}
	s.pod, s.admitted = created, true
	return nil
}

// isConclusive is false where no pod is going to be made, or those that are may fare better. An
// operator completes its templates, and the pods that a rollout removes make room in a quota.
func (s *subject) isConclusive(refused *cluster.Refused) bool {
	if s.workload == nil {
		return refused.ByUs()
	}
	if !s.replacesOwn() {
		return !s.isComplete() && !s.workload.onAllNodes
	}
	return s.workload.surgeFirst || !strings.Contains(refused.Message, "exceeded quota")
}

func (o *explainOptions) noteFailure(s *subject, what string, err error) error {
	if refused, ok := errors.AsType[*cluster.Refused](err); ok && !errors.Is(err, cluster.ErrNotAsked) {
		s.refusal = fmt.Sprintf("%s would be refused: %s.", what, strings.TrimSuffix(refused.Message, "."))
		return nil
	}
	if errors.Is(err, cluster.ErrNotAsked) {
		o.console.Warnf("%s: of admission, only the rules for host ports are checked, because %s", s.title, strings.ReplaceAll(err.Error(), "\n", ": "))
		return nil
	}
	return err
}

// isComplete reports whether a workload is running with all its pods, and is going to make no more.
func (s *subject) isComplete() bool {
	return s.workload != nil && !s.workload.everyNode && !s.replacesOwn() && len(s.staying()) >= s.workload.replicas
}

func (s *subject) replacesOwn() bool {
	return s.workload != nil && (s.changed || s.workload.rollingOut) && s.workload.replacesPods && len(s.own) > 0
}

// staying returns the workload's bound pods that applying it leaves running.
func (s *subject) staying() (pods []*cluster.Pod) {
	for _, pod := range s.own {
		if pod.Node != "" && pod.Phase != cluster.Terminating && !s.replacesOwn() {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (w *workload) pod(namespace, name string) *v1.Pod {
	return w.member(podOf(&w.template, namespace, name), w.firstOrdinal)
}

func podOf(template *v1.PodTemplateSpec, namespace, name string) *v1.Pod {
	pod := admission.PodOf(template)
	pod.Namespace, pod.Name, pod.UID = namespace, name, ""
	return pod
}
