package controller

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// poolHas waits for "NODES USED FREE READY REASON MESSAGE" to start with want.
func (w world) poolHas(name, want string) (pool *v1alpha1.HostPortPool) {
	w.Helper()
	testenv.Eventually(w, func() (err error) {
		if pool, err = w.pools().Get(w.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		got := "no status"
		if ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == pool.Generation {
			got = fmt.Sprintln(pool.Status.Nodes, pool.Status.Used, pool.Status.Free, ready.Status, ready.Reason, ready.Message)
		}
		if !strings.HasPrefix(got, want) {
			return fmt.Errorf("pool %s has %q, want %q", name, got, want)
		}
		return nil
	})
	return pool
}

// exports waits until the controller's metrics have each line, after the prefix hostports_.
func (w world) exports(controller testenv.Controller, lines ...string) {
	w.Helper()
	for _, line := range lines {
		testenv.Eventually(w, func() error {
			metrics, err := controller.Get("/metrics")
			if err == nil && !strings.Contains(metrics, "\nhostports_"+line+"\n") {
				return fmt.Errorf("the controller does not export %s", line)
			}
			return err
		})
	}
}

func (w world) summaryIs(want string) {
	w.Helper()
	testenv.Eventually(w, func() error {
		body, err := w.Client.Discovery().RESTClient().Get().AbsPath(summaryPath).DoRaw(w.Context())
		if err == nil && (!strings.Contains(string(body), fmt.Sprintf(`"pools":%q`, want)) || strings.Contains(string(body), "managedFields")) {
			return fmt.Errorf("the summary is %s, want the pools %q", body, want)
		}
		return err
	})
}

const summaryPath = "/apis/hostports.dev/v1alpha1/hostportpoolsummaries/cluster"

func TestPools(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.AddNode(t, w.node("n1"))
	w.RunInstalledScheduler(t)

	w.run("the default pool is created once", func(w world) {
		first := w.RunInstalledController(w)
		w.poolHas("default", "1 0 9998 True Serving")
		w.bind(w.pod("p", "a: tcp"))
		w.poolHas("default", "1 1 9997")
		w.must(w.pools().Delete(w.Context(), "default", metav1.DeleteOptions{}))
		first.Shutdown()

		w.Upgrade(w, "--set=defaultPool=21000-21999")
		next := w.RunInstalledController(w)
		next.AwaitMetrics(w, `syncs_total{loop="default_pool"} 1`)
		w.Pending(w, w.Create(w, w.pod("late", "a: tcp")), `no host port pool is serving under the name "default"`)
		if _, err := w.pools().Get(w.Context(), "default", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			w.Errorf("the pool has come back, or: %v", err)
		}
	})

	w.run("pools that do not serve say why", func(w world) {
		// Admission would refuse the last two, but lets pools pass while the controller is down.
		w.addPool("media", "8000-8001")
		w.addPool("risky", "40000-41000")
		w.addPool("newer", "8001-8005")
		w.addPool("nodeports", "29990-30010")
		controller := w.RunInstalledController(w)
		w.hasEvent(w.poolHas("newer", "0 0 0 False Overlaps"), "HostPortPoolNotServing", `ports 8001 belong to the older pool "media"`)
		w.poolHas("nodeports", `0 0 0 False Invalid spec.ports: Invalid value: "29990-30010": overlaps nodePortRange`)
		settled := w.poolHas("risky", "1 0 1001 True Serving ports 40000-41000 are in Linux's ephemeral range")
		w.exports(controller, `pool_ready{pool="newer",profile="hostport-scheduler"} 0`, `pool_ready{pool="media",profile="hostport-scheduler"} 1`)

		w.must(w.pools().Delete(w.Context(), "media", metav1.DeleteOptions{}))
		w.poolHas("newer", "1 0 5 True Serving")
		if w.poolHas("risky", "").ResourceVersion != settled.ResourceVersion {
			w.Error("an unchanged status was written again")
		}
		w.must(w.pools().DeleteCollection(w.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})

	w.run("claimed ports are not free", func(w world) {
		controller := w.RunInstalledController(w)
		w.addPool("night", "19000-19003")
		w.statefulSet("hog", 1, "db: tcp,count=4,pool=night,keep")
		claim := w.leave(w.bind(w.pod("hog-0", "db: tcp,count=4,pool=night,keep")))
		shop := w.elsewhere()
		api := w.Pending(w, w.Create(w, shop.pod("api", "web: tcp,pool=night")), "HostPortClaim")
		w.poolHas("night", "1 4 0 True")
		const labels = `{pool="night",profile="hostport-scheduler",protocol="TCP"}`
		w.exports(controller, "pool_used_ports"+labels+" 4", "pool_exhausted_nodes"+labels+" 1")

		w.Log("A new node ends the shortage, and all that a node has added to the totals goes with it.")
		narrow := w.node("n2")
		narrow.Annotations[nodeconfig.ReservedKey] = "19003"
		w.AddNode(w, narrow)
		w.Bound(w, api)
		w.poolHas("night", "2 5 2")
		w.must(w.Client.CoreV1().Nodes().Delete(w.Context(), "n2", metav1.DeleteOptions{}))
		w.must(w.claims().Delete(w.Context(), claim.Name, metav1.DeleteOptions{}))
		w.poolHas("night", "1 0 4")
	})

	w.run("the summary is kept under Deny", func(w world) {
		w.Upgrade(w, "--set=policies.staticPorts.action=Deny")
		w.RunInstalledController(w)
		w.summaryIs("night=19000-19003")
		w.patchPool("night", `{"spec":{"ports":"19000-19009"}}`)
		w.summaryIs("night=19000-19009")
		w.must(w.Client.Discovery().RESTClient().Delete().AbsPath(summaryPath).Do(w.Context()).Error())
		w.summaryIs("night=19000-19009")
	})
}
