package controller

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// keeps waits until the namespace has just these claims.
func (w world) keeps(want ...string) {
	w.Helper()
	testenv.Eventually(w, func() error {
		list, err := w.claims().List(w.Context(), metav1.ListOptions{})
		w.must(err)
		var got []string
		for _, claim := range list.Items {
			got = append(got, claim.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the claims are %q, want %q", got, want)
		}
		return nil
	})
}

// addQuota returns once the API server enforces the quota.
func (w world) addQuota(key v1.ResourceName, hard string) {
	w.Helper()
	quotas := w.Client.CoreV1().ResourceQuotas(w.namespace)
	_, err := quotas.Create(w.Context(), &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: v1.ResourceQuotaSpec{Hard: v1.ResourceList{key: resource.MustParse(hard)}}}, metav1.CreateOptions{})
	w.must(err)
	testenv.Eventually(w, func() error {
		quota, err := quotas.Get(w.Context(), "q", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return fmt.Errorf("the quota on %s has no status", key)
		}
		return err
	})
}

// runOnce runs a pod until it has its claim, as soon as a quota lets it.
func (w world) runOnce(pod *v1.Pod) *v1alpha1.HostPortClaim {
	w.Helper()
	testenv.Eventually(w, func() error {
		_, err := w.Client.CoreV1().Pods(w.namespace).Create(w.Context(), pod, metav1.CreateOptions{})
		return err
	})
	return w.leave(w.Bound(w, pod))
}

func TestClaimLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "--set=capacity.enabled=true")
	w.AddNode(t, w.node("n1"))
	controller := w.RunInstalledController(t)
	w.addPool("small", "7000-7009")
	w.RunControllerManager(t, "statefulset,resourcequota")
	w.RunInstalledScheduler(t)

	w.run("a pod that could not keep its ports is refused", func(w world) {
		_, err := w.Client.CoreV1().Pods(w.namespace).Create(w.Context(), w.pod("p", "db: udp,count=1001,keep"), metav1.CreateOptions{})
		w.refused(err, "a namespace may keep 1000")
	})

	w.run("eleven pods of 100 ports restart together", func(w world) {
		w.statefulSet("db", 11, "db: udp,count=100,keep")
		var pods []*v1.Pod
		for i := range 11 {
			pods = append(pods, w.Bound(w, w.pod(fmt.Sprint("db-", i))))
			w.claimed(pods[i], false)
		}
		patchSet := func(patch string) {
			_, err := w.Client.AppsV1().StatefulSets(w.namespace).Patch(w.Context(), "db", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			w.must(err)
		}
		w.Log("The pods are held back by a missing PriorityClass, while other names come and go.")
		patchSet(`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"spec":{"priorityClassName":"missing"}}}}`)
		for _, pod := range pods {
			w.leave(pod)
		}
		for i := range 3 {
			w.runOnce(w.pod(fmt.Sprint("job-", i), "db: tcp,count=500,keep"))
		}
		w.unclaimed("job-0")
		controller.AwaitMetrics(w, "claims_dropped_total 1", `claims{state="away"} 13`)
		patchSet(`{"spec":{"template":{"spec":{"priorityClassName":null}}}}`)
		for _, pod := range pods {
			w.hasAddress(w.successor(pod), address(pod))
		}
	})

	for key, protocol := range map[v1.ResourceName]string{"pods": "udp", "requests.sctp.hostports.dev/small": "sctp"} {
		w.run("new names in turn, under a quota of one "+string(key), func(w world) {
			w.addQuota(key, "1")
			first := w.runOnce(w.pod("job-0", "db: "+protocol+",pool=small,keep"))
			for i := 1; i < 10; i++ {
				w.runOnce(w.pod(fmt.Sprint("job-", i), "db: "+protocol+",pool=small,keep"))
			}
			w.keeps("job-9")
			w.hasEvent(first, "HostPortClaimDropped", "the ResourceQuota q allows "+string(key)+"=1")
		})
	}

	w.run("new names in turn leave half of a small pool to others", func(w world) {
		for i := range 10 {
			w.runOnce(w.pod(fmt.Sprint("job-", i), "db: tcp,pool=small,keep"))
		}
		w.keeps("job-5", "job-6", "job-7", "job-8", "job-9")
		for i := range 5 {
			w.bind(w.elsewhere().pod(fmt.Sprint("other-", i), "db: tcp,pool=small"))
		}
	})
}
