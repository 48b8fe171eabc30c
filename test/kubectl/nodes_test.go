package kubectl

import (
	"context"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/test/testenv"
)

func TestNodes(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", nil, "role=media", nodeconfig.ReservedKey+"=7009", nodeconfig.PoolPrefix+"media=10000-10059")
	w.node("n2", nil)
	w.node("n3", nil, nodeconfig.ReservedKey+"=lots")
	w.place("n1", w.pod("sfu", "rtp: udp,count=30,port=10010,pool=media", "web: tcp,port=7002"))
	w.place("n1", testenv.WithHostPort(testenv.Pod(cluster.Namespace(t, nil), "neighbour"), "", 7003, "UDP"))

	w.run(0, "nodes").prints(`
		NODE POOL    USAGE                      USED FREE LARGEST-FREE AT
		n1   default [####................] 22% 2    7    5            7004-7008
		n1   media   [##########..........] 50% 30   30   20           10040-10059
		n2   default [....................] 0%  0    10   10           7000-7009`).
		says(`node n3 offers no ports of pool "default": annotation hostports.dev/reserved`)
	w.run(0, "nodes -l role=media --protocol tcp").says("11% 1 8 6 7003-7008", "0% 0 60 60")
	w.run(0, "nodes n1").says("7000 ..##.....x\n", "10000 ..........##############################..........\n10050 ..........xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\n")
	w.run(1, "nodes n4").says(`nodes "n4" not found`)
	w.run(1, "nodes --scheduler-name other").says(`no profile named "other"`)
}

func (w world) createPool(name, ports string) {
	objects, err := testenv.DecodeManifest(strings.NewReader(poolManifest(name, ports)))
	testenv.Must(w, err)
	testenv.Must(w, testenv.Apply(w.Context(), cluster.Config, objects...))
	w.Cleanup(func() {
		ours, err := client.New(cluster.Config)
		testenv.Must(w, err)
		testenv.Must(w, ours.Pools().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

func poolManifest(name, ports string) string {
	return "apiVersion: hostports.dev/v1alpha1\nkind: HostPortPool\nmetadata: {name: " + name + "}\nspec: {ports: '" + ports + "'}\n"
}

func TestFindingPools(t *testing.T) {
	w := world{t, cluster.Namespace(t, nil)}
	w.node("n1", nil)
	w.run(0, "nodes --pool game=30000-30004").says("n1 game", "30000-30004")
	w.run(1, "nodes --pool game").says("NAME=PORTS")
	w.run(1, "nodes --pool game=9-1").says("pools[0].ports")
	windows := "\ufeff" + strings.ReplaceAll(testenv.Config(smallPools), "\n", "\r\n")
	w.run(0, "nodes --scheduler-config "+w.file("config.yaml", windows)).says("7000-7009")
	w.run(1, "nodes --scheduler-config "+w.file("config.yaml", testenv.Config("{pool: []}"))).says(`profiles[0].pluginConfig[0].args: unknown field "pool"`)

	fromAPI := " --scheduler-config " + w.file("config.yaml", testenv.Config("{poolSource: API}"))
	w.run(1, "nodes"+fromAPI).says("the HostPortPool CRD is missing")
	w.run(2, "explain -f "+w.file("pod.yaml", podManifest("tcp"))+fromAPI).says("the scheduler cannot read the host port pools: the HostPortPool CRD is missing")

	testenv.Must(t, testenv.InstallCRD(t.Context(), cluster.Config))
	w.createPool("game", "8000-8004")
	w.createPool("younger", "8004-8009")
	w.run(3, "nodes").says("poolSource is taken to be API", "--scheduler-config FILE", "8000-8004")

	chart, err := testenv.RenderChart("--show-only=templates/scheduler.yaml", "--namespace="+w.namespace)
	testenv.Must(t, err)
	configMap := chart[slices.IndexFunc(chart, func(o *unstructured.Unstructured) bool { return o.GetKind() == "ConfigMap" })]
	testenv.Must(t, testenv.Apply(t.Context(), cluster.Config, configMap))
	defer func() {
		testenv.Must(t, cluster.Client.CoreV1().ConfigMaps(w.namespace).Delete(t.Context(), configMap.GetName(), metav1.DeleteOptions{}))
	}()
	w.run(0, "nodes --no-headers").prints("n1 game [....................] 0% 0 5 5 8000-8004")
	w.run(2, "explain -f "+w.file("pod.yaml", podManifest("tcp,pool=younger"))).says(`HostPortPool "younger" does not serve: ports 8004 belong to the older pool "game"`)
	planned := "explain -f " + w.file("both.yaml", poolManifest("planned", "9000")+"---\n"+podManifest("tcp,pool=planned"))
	w.run(2, planned).says("The ports fit on 1 of 1 nodes. No scheduler holds the Lease kube-system/hostport-scheduler")
	leases := cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	lease, err := leases.Create(t.Context(), testenv.ReleasedLease("hostport-scheduler"), metav1.CreateOptions{})
	testenv.Must(t, err)
	w.run(2, planned).says("No scheduler holds the Lease")
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new("leader"), new(int32(3600))
	_, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	testenv.Must(t, err)
	w.run(0, planned)
	w.run(2, "explain -f "+w.file("both.yaml", poolManifest("a", "8000")+"---\n"+podManifest("tcp,pool=a"))).says(`older pool "game"`)
}

func TestUserOfOneNamespace(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", nil)
	w.node("n2", nil)
	w.place("n1", w.pod("mine", "a: tcp,port=7000"))
	w.place("n1", testenv.Pod(cluster.Namespace(t, nil), "theirs", "a: tcp,port=7001"))
	rbac, name := cluster.Client.RbacV1(), metav1.ObjectMeta{Name: "reader"}
	_, err := rbac.Roles(w.namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch"}}}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = rbac.RoleBindings(w.namespace).Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "dev"}}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	testenv.Eventually(t, func() error { return w.command("list --as dev").Run() })

	w.run(3, "list --as dev -A --no-headers").prints("n1 7000/TCP NS mine a assigned Assigned").says(`ports held outside namespace "NS" are not seen`)
	w.run(0, "endpoints --as dev -o hostport").prints("192.0.2.1:7000").says("you may not read nodes")
	w.run(1, "list --as dev -n kube-system").says("forbidden")
	w.run(1, "nodes --as dev").says("give the pools with --pool NAME=PORTS")
	w.run(3, "nodes --as dev --pool default=7000-7009 --no-headers").prints("n1 default [##..................] 10% 1 9 9 7001-7009").says("you may not read nodes")

	explain := func(want int, request, flags string) result {
		t.Helper()
		return w.run(want, "explain --as dev -f "+w.file("pod.yaml", podManifest(request))+flags)
	}
	explain(3, "tcp", "").says("only the rules for host ports are checked", "requests are checked only for their syntax", "--pool NAME=PORTS")
	explain(2, "tcpp", "").says("is not a protocol")
	explain(3, "tcp,port=7000", " --pool default=7000-7009").says("n1 No 7000/TCP is in use: NS/mine holds 7000/TCP", "0 of 1 nodes that you can see")
	// The holder is in another namespace, so this must not be a Yes.
	explain(3, "tcp,port=7001", " --pool default=7000-7009").says("n1 Maybe", `you may not read namespace "NS"`)
	// The pool's nodeSelector cannot be judged.
	explain(3, "udp,pool=media", " --scheduler-config "+w.file("config.yaml", testenv.Config(smallPools))).says("n1 Maybe")
}
