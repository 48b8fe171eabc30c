package takeover

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/podports"
)

func waiting(name string, change func(*v1.Pod)) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, ResourceVersion: "1", Annotations: map[string]string{podports.RequestPrefix + "game": "udp"}},
		Spec:       v1.PodSpec{SchedulerName: "ours"},
	}
	change(pod)
	return pod
}

func TestTakeOver(t *testing.T) {
	for name, tc := range map[string]struct {
		unwritable string
		want       sets.Set[string]
	}{
		"fences the pods that a predecessor could be binding": {"", sets.New("requests", "static")},
		"outwaits a pod whose status cannot be written":       {"requests", sets.New("static")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewClientset(
					waiting("requests", func(*v1.Pod) {}),
					waiting("static", func(pod *v1.Pod) {
						pod.Annotations, pod.Spec.Containers = nil, []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}
					}),
					waiting("no-ports", func(pod *v1.Pod) { pod.Annotations = nil }),
					waiting("theirs", func(pod *v1.Pod) { pod.Spec.SchedulerName = "theirs" }),
					waiting("gated", func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "gate"}} }),
					waiting("bound", func(pod *v1.Pod) { pod.Spec.NodeName = "n1" }),
					waiting("terminating", func(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) }),
				)
				lists, fenced := 0, sets.New[string]()
				client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
					if lists++; lists == 1 {
						return true, nil, errors.New("the first list fails")
					}
					// The fake ignores field selectors.
					_, list, err := clienttesting.ObjectReaction(client.Tracker())(action)
					pods, selector := list.(*v1.PodList), action.(clienttesting.ListAction).GetListRestrictions().Fields
					pods.Items = slices.DeleteFunc(pods.Items, func(pod v1.Pod) bool {
						return !selector.Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName})
					})
					return true, pods, err
				})
				client.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
					name := action.(clienttesting.PatchAction).GetName()
					if name == tc.unwritable {
						return true, nil, errors.New("denied")
					}
					fenced.Insert(name) // the fake runs one reactor at a time
					return true, waiting(name, func(pod *v1.Pod) { pod.ResourceVersion = "2" }), nil
				})

				start := time.Now()
				if err := fence(t.Context(), client, []string{"ours"}); err != nil || !fenced.Equal(tc.want) {
					t.Errorf("fenced %v with error %v, want %v", sets.List(fenced), err, sets.List(tc.want))
				}
				if took := time.Since(start); (took >= giveUp) != (tc.unwritable != "") {
					t.Errorf("took %s", took)
				}
			})
		})
	}
}

func TestFenceCoversEveryPageAndProfile(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.(clienttesting.ListActionImpl).ListOptions.Continue == "" {
			return true, &v1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []v1.Pod{*waiting("first", func(*v1.Pod) {})}}, nil
		}
		return true, &v1.PodList{Items: []v1.Pod{*waiting("second", func(pod *v1.Pod) { pod.Spec.SchedulerName = "also-ours" })}}, nil
	})
	if pods, err := listUnbound(t.Context(), client, []string{"ours", "also-ours"}); err != nil || len(pods) != 2 {
		t.Errorf("found %d pods with error %v, want both", len(pods), err)
	}
}

func TestManyUnwritablePodsDelayNoLongerThanOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pods []runtime.Object
		for i := range 2 * workers {
			pods = append(pods, waiting(fmt.Sprint(i), func(*v1.Pod) {}))
		}
		client := fake.NewClientset(pods...)
		client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("denied") })
		start := time.Now()
		if err := fence(klog.NewContext(t.Context(), klog.Logger{}), client, []string{"ours"}); err != nil || time.Since(start) != giveUp {
			t.Errorf("took %s, with error %v", time.Since(start), err)
		}
	})
}
