package binding

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Fence makes sure that no Binding which names the pod's resourceVersion can be
// applied from now on. If the pod is still at that version, Fence changes its status,
// with why as the message unless the pod is unschedulable. It returns the pod as it then is, or
// nil if it is gone. It retries until ctx ends.
func Fence(ctx context.Context, pods corev1.PodInterface, pod *v1.Pod, why string) (live *v1.Pod, err error) {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 2 * time.Second}
	err = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		var err error
		if live, err = changeVersion(ctx, pods, pod, why); err != nil && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Cannot tell yet whether a bind has committed", "pod", klog.KObj(pod))
		}
		return err == nil, nil
	})
	return live, err
}

// FenceListed is Fence for a pod that has only just been read, and so need not be read again first.
func FenceListed(ctx context.Context, pods corev1.PodInterface, pod *v1.Pod, why string) error {
	if _, err := moveOn(ctx, pods, pod, why); err == nil {
		return nil
	}
	_, err := Fence(ctx, pods, pod, why)
	return err
}

// reread returns the pod as it is now, or nil if it is gone.
func reread(ctx context.Context, pods corev1.PodInterface, pod *v1.Pod) (*v1.Pod, error) {
	live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && live.UID != pod.UID {
		return nil, nil
	}
	return live, err
}

// changeVersion is one attempt of Fence.
func changeVersion(ctx context.Context, pods corev1.PodInterface, pod *v1.Pod, why string) (*v1.Pod, error) {
	live, err := reread(ctx, pods, pod)
	if err != nil || live == nil || live.ResourceVersion != pod.ResourceVersion {
		return live, err
	}
	return moveOn(ctx, pods, live, why)
}

// moveOn moves the pod to a new resourceVersion, if it is still at the one given.
func moveOn(ctx context.Context, pods corev1.PodInterface, pod *v1.Pod, why string) (*v1.Pod, error) {
	patch, err := json.Marshal(corev1ac.Pod(pod.Name, pod.Namespace).WithResourceVersion(pod.ResourceVersion).
		WithStatus(corev1ac.PodStatus().WithConditions(changedCondition(pod, why))))
	if err != nil {
		return nil, err
	}
	live, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil && live.ResourceVersion == pod.ResourceVersion {
		err = errors.New("a change to the pod's status was undone by admission")
	}
	return live, err
}

// changedCondition returns a PodScheduled condition that differs from the pod's own,
// because a write that changes nothing keeps the version. A later bind overwrites it.
func changedCondition(pod *v1.Pod, why string) *corev1ac.PodConditionApplyConfiguration {
	changed := corev1ac.PodCondition().WithType(v1.PodScheduled)
	_, own := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if own == nil || own.Reason == v1.PodReasonSchedulingGated {
		// The scheduler keeps this time when it refuses the pod, and a claim's wait is counted from it.
		changed.WithLastTransitionTime(metav1.Now())
	} else if own.Reason == v1.PodReasonUnschedulable {
		// Users and autoscalers read why a pod waits, and the scheduler would have to write that
		// again. Only the time changes, by one second, and the next fence changes it back.
		return changed.WithLastTransitionTime(metav1.Unix(own.LastTransitionTime.Unix()^1, 0))
	}
	return changed.WithStatus(v1.ConditionFalse).WithReason(v1.PodReasonSchedulerError).
		WithMessage(fmt.Sprintf("%s (resourceVersion %s)", why, pod.ResourceVersion))
}
