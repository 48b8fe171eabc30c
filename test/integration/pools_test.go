package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// awaitPool returns once the scheduler has a pool that no earlier test has had.
func (e env) awaitPool(name string) {
	e.Helper()
	e.awaitMetric(0, "hostports_assignments_total", "pool", name)
}

func TestLivePools(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.installCRD()
	e.applyPool("default", "7000")
	early := cluster.Create(t, e.pod("early", "p: tcp"))
	e.schedule(testenv.Config("{poolSource: API}"))
	e.gets(early, 7000)

	waiting := e.waits(e.pod("media", "p: udp,pool=media"), noSuchPool+`"media"`)
	e.applyPool("media", "8000")
	e.gets(waiting, 8000)
	waiting = e.waits(e.pod("grown", "p: udp,count=1,pool=media"), exhausted)
	e.applyPool("media", "8000-8001")
	e.gets(waiting, 8001)

	e.applyPool("newer", "8001-8005")
	e.applyPool("nodeports", "29990-30010")
	e.applyPool("witness", "9000")
	e.awaitPool("witness")
	e.waits(e.pod("nodeports", "p: udp,pool=nodeports"), noSuchPool)

	// Removing a pool lets the newer one serve, and disturbs no holder.
	waiting = e.waits(e.pod("newer", "p: udp,count=4,pool=newer"), noSuchPool)
	e.must(poolClient().Delete(t.Context(), "media", metav1.DeleteOptions{}))
	e.gets(waiting, 8002)
	e.waits(e.static("static", 8000, v1.ProtocolUDP), "already use host port 8000/UDP")
	e.awaitNoMetric("hostports_assignments_total", "pool", "media")
}

func TestDeletingTheDefaultPoolOpensNothing(t *testing.T) {
	e, config := newEnv(t), testenv.Config("{poolSource: API}")
	e.node("n1", nil)
	e.installCRD()
	e.applyPoolSpec("default", restricted)
	stop := e.schedule(config)
	outsider := e.waits(e.pod("outsider", "p: tcp"), "namespace may not")
	e.must(poolClient().Delete(t.Context(), "default", metav1.DeleteOptions{}))
	cluster.Pending(t, outsider, noSuchPool+`"default"`)
	stop()

	e.schedule(config)
	e.waits(e.pod("after-a-restart", "p: tcp"), noSuchPool+`"default"`)
}
