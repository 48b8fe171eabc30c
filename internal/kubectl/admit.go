package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/internal/mistakes"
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
		assumeMutated(s.pod)
	}
	for _, mistake := range mistakes.In(s.pod) {
		o.console.Warnf("%s", mistake)
	}
	return nil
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
	s.pod, s.admitted = created, true
	return nil
}

// isConclusive is false where no pod is going to be made, or those that are may fare better. An
// operator completes its templates, and the pods that a rollout removes make room in a quota.
func (s *subject) isConclusive(refused *cluster.Refused) bool {
	if s.workload == nil {
		return strings.Contains(refused.Message, ".hostports.dev'")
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
		s.lacksRight = s.lacksRight || apierrors.IsForbidden(err)
		o.console.Warnf("%s: admission is not checked, because %s", s.title, strings.ReplaceAll(err.Error(), "\n", ": "))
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
	pod := &v1.Pod{ObjectMeta: *w.template.ObjectMeta.DeepCopy(), Spec: *w.template.Spec.DeepCopy()}
	asCreated(pod, namespace, name)
	return pod
}

// asCreated applies those of the API server's defaults that affect host ports.
func asCreated(pod *v1.Pod, namespace, name string) {
	pod.Namespace, pod.Name, pod.UID, pod.Status = namespace, name, "", v1.PodStatus{}
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName)
	if !pod.Spec.HostNetwork {
		return
	}
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for i := range c.Ports {
			c.Ports[i].HostPort = cmp.Or(c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
}

// assumeMutated stands in for a dry run that could not be had. It takes the options replaces
// and env to have been carried out, and the probes to have been seen to.
func assumeMutated(pod *v1.Pod) {
	requests, _ := podports.Requests(pod) // a bad request is reported later
	var replaced []v1.ContainerPort
	var variables []v1.EnvVar
	for _, r := range requests {
		replaced = append(replaced, r.Replaced(pod)...)
		variables = append(variables, v1.EnvVar{Name: r.Env, ValueFrom: &v1.EnvVarSource{
			FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + podports.PortPrefix + r.Name + "']"},
		}})
	}
	for _, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			c := &containers[i]
			c.Env, c.StartupProbe, c.LivenessProbe, c.ReadinessProbe, c.Lifecycle = append(c.Env, variables...), nil, nil, nil, nil
			for j := range c.Ports {
				if slices.Contains(replaced, c.Ports[j]) {
					c.Ports[j].HostPort = 0
				}
			}
		}
	}
}
