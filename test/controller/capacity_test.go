package controller

import (
	"fmt"
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/test/testenv"
)

// advertises waits until the node has just these sizes, by pool, in every protocol.
func (w world) advertises(name string, sizes map[string]int64) {
	w.Helper()
	want := resources.Counts{}
	for pool, size := range sizes {
		for _, resource := range resources.Names(pool) {
			want[resource] = size
		}
	}
	w.advertisesExactly(name, want)
}

func (w world) advertisesExactly(name string, want resources.Counts) {
	w.Helper()
	testenv.Eventually(w, func() error {
		node, err := w.Client.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
		if err == nil && (!maps.Equal(resources.In(node.Status.Capacity), want) || !maps.Equal(resources.In(node.Status.Allocatable), want)) {
			return fmt.Errorf("node %s has %v and %v, want %v", name, resources.In(node.Status.Capacity), resources.In(node.Status.Allocatable), want)
		}
		return err
	})
}

// cannotZero does what a kubelet does when it registers again.
func (w world) cannotZero(name string, size int64) {
	w.Helper()
	const zero = `{"status":{"capacity":{"udp.hostports.dev/default":"0"},"allocatable":{"udp.hostports.dev/default":"0"}}}`
	node, err := w.Client.CoreV1().Nodes().Patch(w.Context(), name, types.MergePatchType, []byte(zero), metav1.PatchOptions{}, "status")
	if w.must(err); resources.In(node.Status.Capacity)["udp.hostports.dev/default"] != size || resources.In(node.Status.Allocatable)["udp.hostports.dev/default"] != size {
		w.Errorf("the node has %v", node.Status.Allocatable)
	}
}

func (w world) try(pod *v1.Pod) (*v1.Pod, error) {
	return w.Client.CoreV1().Pods(w.namespace).Create(w.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// switchCapacity replaces the controller as a rolling update does. No pod may be refused on the way.
func (w world) switchCapacity(old testenv.Controller, enabled bool) {
	w.Helper()
	w.Upgrade(w, fmt.Sprint("--set=capacity.enabled=", enabled))
	follows := func() error {
		pod, err := w.try(w.pod("p", "a: tcp"))
		if w.must(err); (resources.Requested(pod) != nil) != enabled {
			return fmt.Errorf("the pod requests %v", resources.Requested(pod))
		}
		return nil
	}
	if follows() == nil {
		w.Fatal("the old controller has the new setting")
	}
	old.Shutdown()
	w.RunInstalledController(w)
	testenv.Eventually(w, follows)
}

func TestCapacity(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.AddNode(t, w.node("n1", "role=media"))
	w.addPool("default", "7000-7009")
	w.RunInstalledScheduler(t)
	w.RunControllerManager(t, "resourcequota")

	w.run("turning it on", func(w world) {
		old := w.RunInstalledController(w)
		early := w.Pending(w, w.Create(w, w.pod("early", "a: udp,pool=media")), "media")
		w.Upgrade(w, "--set=capacity.enabled=true")
		_, lead := w.depose(old)
		late := w.Pending(w, w.Create(w, w.pod("late", "a: udp")), "Insufficient udp.hostports.dev/default")
		w.hostports(2, "explain late", "has not advertised udp.hostports.dev/default")
		lead()
		w.addPool("media", "8000-8099")
		w.Bound(w, early)
		w.Bound(w, late)
	})

	w.run("each node has each pool as it applies there", func(w world) {
		w.RunInstalledController(w)
		w.patchPool("media", `{"spec":{"nodeSelector":{"matchLabels":{"role":"media"}}}}`)
		narrow := w.node("n2")
		narrow.Annotations = map[string]string{"pool.hostports.dev/default": "7000-7004", "hostports.dev/reserved": "7000", "hostports.dev/listening": "7001"}
		w.AddNode(w, narrow)
		w.advertises("n1", map[string]int64{"default": 10, "media": 100})
		w.advertises("n2", map[string]int64{"default": 4})

		w.Log("A kubelet cannot zero them, and the controller can change nothing else.")
		w.cannotZero("n2", 4)
		for _, patch := range []string{`{"status":{"allocatable":{"cpu":"1"}}}`, `{"status":{"addresses":null}}`, `{"metadata":{"labels":{"a":"b"}}}`} {
			_, err := w.as("hostport-controller").CoreV1().Nodes().Patch(w.Context(), "n2", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
			w.refused(err, "the controller may only write")
		}
	})

	w.run("a quota counts blocks and protocols, and cannot be cheated", func(w world) {
		w.RunInstalledController(w)
		quotas := w.Client.CoreV1().ResourceQuotas(w.namespace)
		_, err := quotas.Create(w.Context(), &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "ports"}, Spec: v1.ResourceQuotaSpec{
			Hard: v1.ResourceList{"requests.udp.hostports.dev/media": resource.MustParse("12")},
		}}, metav1.CreateOptions{})
		w.must(err)
		testenv.Eventually(w, func() error {
			quota, err := quotas.Get(w.Context(), "ports", metav1.GetOptions{})
			if err == nil && len(quota.Status.Used) == 0 {
				return fmt.Errorf("the quota controller has not seen %s", quota.Name)
			}
			return err
		})
		first := w.bind(w.pod("first", "rtp: udp, COUNT = 10 , pool = media", "sip: TCP+udp,pool=media", "web: "))
		want := resources.Counts{"udp.hostports.dev/media": 11, "tcp.hostports.dev/media": 1, "tcp.hostports.dev/default": 1}
		if got := resources.Requested(first); !maps.Equal(got, want) || first.Status.QOSClass != v1.PodQOSBestEffort {
			w.Errorf("the pod requests %v and is %s, want %v", got, first.Status.QOSClass, want)
		}
		cheat := w.pod("cheat", "a: udp,count=2,pool=media")
		cheat.Spec.Containers[0].Resources.Limits = v1.ResourceList{"udp.hostports.dev/media": resource.MustParse("0")}
		testenv.Eventually(w, func() error {
			if _, err = w.try(cheat); err == nil {
				return fmt.Errorf("pod %s is admitted", cheat.Name)
			}
			return nil
		})
		w.refused(err, "exceeded quota: ports, requested: requests.udp.hostports.dev/media=2, used: requests.udp.hostports.dev/media=11")
		w.Delete(w, first)
		testenv.Eventually(w, func() error {
			_, err := w.try(cheat)
			return err
		})
	})

	w.run("a pod cannot use up a resource without asking for the ports", func(w world) {
		w.RunInstalledController(w)
		limits := v1.ResourceRequirements{Limits: v1.ResourceList{"udp.hostports.dev/media": resource.MustParse("1")}}
		for _, pod := range []*v1.Pod{w.pod("none"), w.pod("other", "a: tcp"), w.pod("twice", "a: udp,pool=media")} {
			pod.Spec.InitContainers = []v1.Container{{Name: "greedy", Image: "i", Resources: limits}}
			_, err := w.try(pod)
			w.refused(err, "count more host ports than its annotations request")
		}
	})

	w.run("a node never has less than its pods request", func(w world) {
		w.RunInstalledController(w)
		w.addPool("small", "9000-9009")
		pod := w.bind(w.pod("p", "a: udp,count=6,pool=small"))
		w.patchPool("small", `{"spec":{"ports":"9000-9001"}}`)
		all := resources.Counts{"udp.hostports.dev/small": 6, "tcp.hostports.dev/small": 2, "sctp.hostports.dev/small": 2}
		for _, name := range resources.Names("default") {
			all[name] = 10
		}
		w.must(w.pools().Delete(w.Context(), "media", metav1.DeleteOptions{}))
		w.advertisesExactly("n1", all)
		w.Delete(w, pod)
		w.advertises("n1", map[string]int64{"default": 10, "small": 2})
	})

	w.run("a full pool moves", func(w world) {
		w.RunInstalledController(w)
		w.bind(on("n1", w.pod("old", "a: udp,count=2,pool=small")))
		waiting := w.Pending(w, w.Create(w, on("n1", w.pod("new", "a: udp,count=2,pool=small"))), "small")
		w.patchPool("small", `{"spec":{"ports":"9100-9101"}}`)
		if got := w.Bound(w, waiting).Annotations[podports.PortPrefix+"a"]; got != "9100" {
			w.Errorf("the pod got %s", got)
		}
	})

	w.run("with many pools, nodes have only what pods request", func(w world) {
		w.RunInstalledController(w)
		for i := range 30 {
			w.addPool(fmt.Sprint("many-", i), fmt.Sprint(10000+i))
		}
		w.advertises("n1", nil)
		w.bind(w.pod("p", "a: udp,pool=many-7"))
		w.advertisesExactly("n1", resources.Counts{"udp.hostports.dev/many-7": 1})
		for i := range 30 {
			w.must(w.pools().Delete(w.Context(), fmt.Sprint("many-", i), metav1.DeleteOptions{}))
		}
		w.advertises("n1", map[string]int64{"default": 10, "small": 2})
	})

	w.run("turning it off", func(w world) {
		old := w.RunInstalledController(w)
		waiting := w.Pending(w, w.Create(w, on("n3", w.pod("waiting", "a: udp"))), "didn't match")
		w.switchCapacity(old, false)
		w.advertisesExactly("n1", resources.Counts{"udp.hostports.dev/default": 10})
		w.cannotZero("n1", 10)
		w.AddNode(w, w.node("n3"))
		w.Bound(w, waiting)
		w.advertises("n1", nil)
		w.advertises("n3", nil)
	})
}
