package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

func poolClient() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(cluster.Config).Resource(v1alpha1.HostPortPools)
}

func (e env) applyYAML(manifest string) {
	e.Helper()
	objects, err := testenv.DecodeManifest(strings.NewReader(manifest))
	e.must(err)
	e.must(testenv.Apply(e.Context(), cluster.Config, objects...))
}

func (e env) applyPoolSpec(name, spec string) {
	e.Helper()
	e.applyYAML(fmt.Sprintf("apiVersion: hostports.dev/v1alpha1\nkind: HostPortPool\nmetadata: {name: %s}\nspec: %s", name, spec))
}

func (e env) applyPool(name, ports string) {
	e.Helper()
	e.applyPoolSpec(name, fmt.Sprintf("{ports: %q}", ports))
}

// awaitStatus waits for "NODES USED FREE READY REASON MESSAGE" to start with want.
func (e env) awaitStatus(name, want string) {
	e.Helper()
	testenv.Eventually(e, func() error {
		object, err := poolClient().Get(e.Context(), name, metav1.GetOptions{})
		e.must(err)
		var pool v1alpha1.HostPortPool
		e.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pool))
		got := "no status"
		if ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == pool.Generation {
			got = fmt.Sprintln(pool.Status.Nodes, pool.Status.Used, pool.Status.Free, ready.Status, ready.Reason, ready.Message)
		}
		if !strings.HasPrefix(got, want) {
			return fmt.Errorf("pool %s has %q, want %q", name, got, want)
		}
		return nil
	})
}

func TestLivePools(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.installCRD()

	// A pod that is there at the start must not get the built-in pool before the object is seen.
	e.applyPool("default", "7000")
	early := cluster.Create(t, e.pod("early", "p: tcp"))
	e.schedule(testenv.Config("{poolSource: API}"))
	e.gets(early, 7000)

	waiting := e.waits(e.pod("media", "p: udp,pool=media"), `no host port pool is serving under the name "media"`)
	e.applyPool("media", "8000")
	e.gets(waiting, 8000)
	waiting = e.waits(e.pod("grown", "p: udp,count=1,pool=media"), exhausted)
	e.applyPool("media", "8000-8001")
	e.gets(waiting, 8001)

	e.applyPool("newer", "8001-8005")
	e.applyPool("nodeports", "29990-30010")
	e.applyPool("risky", "40000-41000")
	e.awaitStatus("media", "1 2 0 True Serving")
	e.awaitStatus("newer", `0 0 0 False Overlaps ports 8001 belong to the older pool "media"`)
	e.awaitStatus("nodeports", `0 0 0 False Invalid spec.ports: Invalid value: "29990-30010": overlaps nodePortRange`)
	e.awaitStatus("risky", "1 0 1001 True Serving ports 40000-41000 are in Linux's ephemeral range")
	e.awaitMetric(0, "hostports_pool_ready", "pool", "newer")
	e.awaitMetric(1, "hostports_pool_ready", "pool", "media")
	settled, err := poolClient().Get(t.Context(), "risky", metav1.GetOptions{})
	e.must(err)

	// Removing a pool lets the newer one serve, and disturbs no holder.
	waiting = e.waits(e.pod("newer", "p: udp,count=4,pool=newer"), "no host port pool is serving")
	e.must(poolClient().Delete(t.Context(), "media", metav1.DeleteOptions{}))
	e.gets(waiting, 8002)
	e.waits(e.static("static", 8000, v1.ProtocolUDP), "already use host port 8000/UDP")
	e.awaitStatus("newer", "1 5 0 True Serving")
	e.awaitNoMetric("hostports_pool_ready", "pool", "media")
	if now, err := poolClient().Get(t.Context(), "risky", metav1.GetOptions{}); err != nil || now.GetResourceVersion() != settled.GetResourceVersion() {
		t.Errorf("an unchanged status was written again, or: %v", err)
	}

	waiting = e.waits(e.pod("built-in", "p: tcp"), exhausted)
	e.must(poolClient().Delete(t.Context(), "default", metav1.DeleteOptions{}))
	if port := e.port(cluster.Bound(t, waiting), "p"); port < 20000 || port > 29999 {
		t.Errorf("the built-in pool gave %d", port)
	}
}
