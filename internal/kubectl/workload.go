package kubectl

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"hostports.dev/scheduler/internal/admission"
)

// workload is what the controller of a built-in kind does with its pod template.
type workload struct {
	// kind is that of its pods' controller.
	kind string
	// jobIndexes is how many indexes an Indexed Job has, which may be more than run at once.
	jobIndexes int
	template   v1.PodTemplateSpec
	selector   *metav1.LabelSelector
	// replicas is how many pods it wants at once, unless it wants one on everyNode.
	replicas  int
	everyNode bool
	// replacesPods says that a new template replaces the running pods. With surgeFirst, none goes before a new one is ready.
	replacesPods, surgeFirst bool
	// By its status, rollingOut says that pods of an older template remain, and onAllNodes that no node lacks its pod.
	rollingOut, onAllNodes bool
	// podNames matches its pods' names, if they recur and so can have claims.
	podNames     *regexp.Regexp
	firstOrdinal int
}

// checkKind refuses a misspelt built-in kind, which would otherwise be passed over as a custom one.
func checkKind(object *unstructured.Unstructured) error {
	if kind := object.GroupVersionKind(); !scheme.Scheme.Recognizes(kind) && slices.Contains([]string{v1.GroupName, appsv1.GroupName, batchv1.GroupName}, kind.Group) {
		return fmt.Errorf("kubectl apply would fail, because Kubernetes has no kind %q in %q: check their spelling and letter case", kind.Kind, object.GetAPIVersion())
	}
	return nil
}

// workloadOf returns nil for a pod, and for any kind that is not built in.
func workloadOf(object *unstructured.Unstructured) (*workload, error) {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if runtime.IsNotRegisteredError(err) {
		return nil, nil
	}
	if _, err := decode(object.Object, typed); err != nil {
		return nil, err
	}
	switch o := typed.(type) {
	case *appsv1.Deployment:
		w := &workload{kind: "ReplicaSet", template: o.Spec.Template, selector: o.Spec.Selector, replicas: count(o.Spec.Replicas), replacesPods: !o.Spec.Paused}
		w.rollingOut = o.Status.UpdatedReplicas < o.Status.Replicas
		if rolling := o.Spec.Strategy.RollingUpdate; rolling != nil {
			w.surgeFirst = scaled(rolling.MaxUnavailable, w.replicas, false) == 0 && scaled(rolling.MaxSurge, w.replicas, true) > 0
		}
		return w, nil
	case *appsv1.ReplicaSet:
		return &workload{kind: "ReplicaSet", template: o.Spec.Template, selector: o.Spec.Selector, replicas: count(o.Spec.Replicas)}, nil
	case *v1.ReplicationController:
		template := ptr.Deref(o.Spec.Template, v1.PodTemplateSpec{})
		return &workload{kind: "ReplicationController", template: template, selector: metav1.SetAsLabelSelector(o.Spec.Selector), replicas: count(o.Spec.Replicas)}, nil
	case *appsv1.StatefulSet:
		return statefulSet(o), nil
	case *appsv1.DaemonSet:
		return daemonSet(o), nil
	case *batchv1.Job:
		w := job(o.Spec, o.Status.Succeeded)
		if strings.HasPrefix(o.Status.CompletedIndexes, "0") { // the leader does not come back
			w.firstOrdinal = 1
		}
		if slices.ContainsFunc(o.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == v1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
		}) {
			w.replicas = 0
		}
		return w, nil
	case *batchv1.CronJob:
		return job(o.Spec.JobTemplate.Spec, 0), nil
	}
	return nil, nil
}

func count(replicas *int32) int { return int(ptr.Deref(replicas, 1)) }

func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp) // the API server refuses a bad one
	return n
}

func job(spec batchv1.JobSpec, succeeded int32) *workload {
	w := &workload{kind: "Job", template: spec.Template, selector: spec.Selector, replicas: count(spec.Parallelism)}
	w.jobIndexes = admission.IndexesOf(&spec)
	if spec.Completions != nil {
		w.replicas = min(w.replicas, int(*spec.Completions-succeeded))
	}
	return w
}

func statefulSet(o *appsv1.StatefulSet) *workload {
	w := &workload{
		kind: "StatefulSet", template: o.Spec.Template, selector: o.Spec.Selector, replicas: count(o.Spec.Replicas),
		replacesPods: o.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType,
		podNames:     regexp.MustCompile("^" + regexp.QuoteMeta(o.Name) + "-([0-9]+)$"),
	}
	if o.Spec.Ordinals != nil {
		w.firstOrdinal = int(o.Spec.Ordinals.Start)
	}
	for _, claim := range o.Spec.VolumeClaimTemplates {
		w.template.Spec.Volumes = append(slices.DeleteFunc(w.template.Spec.Volumes, func(v v1.Volume) bool { return v.Name == claim.Name }),
			v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}})
	}
	return w
}

func daemonSet(o *appsv1.DaemonSet) *workload {
	w := &workload{kind: "DaemonSet", template: o.Spec.Template, selector: o.Spec.Selector, everyNode: true, replacesPods: o.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType}
	w.surgeFirst = scaled(cmp.Or(o.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{}).MaxSurge, 100, true) > 0
	w.rollingOut = o.Status.UpdatedNumberScheduled < o.Status.CurrentNumberScheduled
	w.onAllNodes = o.Status.CurrentNumberScheduled >= max(1, o.Status.DesiredNumberScheduled)
	// Its controller adds these to every pod.
	tolerate := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			w.template.Spec.Tolerations = append(w.template.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	tolerate(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
	if w.template.Spec.HostNetwork {
		tolerate(v1.TaintEffectNoSchedule, v1.TaintNodeNetworkUnavailable)
	}
	return w
}
