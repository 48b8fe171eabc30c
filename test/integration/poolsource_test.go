package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/scheduler/livepools"
	"hostports.dev/scheduler/test/testenv"
)

const (
	crdName = "hostportpools.hostports.dev"

	// The scheduler's rights to pools. Earlier releases had only the first.
	listPools = `{apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}`
	getCRD    = `{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [` + crdName + `], verbs: [get]}`

	restricted = `{ports: "7000-7009", namespaceSelector: {matchLabels: {team: games}}}`
)

func crdClient() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(cluster.Config).Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

// installCRD installs the CRD, and deletes all pools when the test ends.
func (e env) installCRD() {
	e.Helper()
	e.must(testenv.InstallCRD(e.Context(), cluster.Config))
	e.Cleanup(func() {
		if err := poolClient().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			e.must(err)
		}
	})
}

// deleteCRD deletes the CRD. If a finalizer on the named object holds the deletion
// up, meanwhile is called before that is removed.
func (e env) deleteCRD(holder dynamic.ResourceInterface, name string, meanwhile func()) {
	e.Helper()
	setFinalizers := func(list string) {
		if holder != nil {
			_, err := holder.Patch(context.Background(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
			e.must(err)
		}
	}
	setFinalizers(`["example.com/hold"]`)
	e.must(crdClient().Delete(e.Context(), crdName, metav1.DeleteOptions{}))
	defer testenv.Eventually(e, func() error {
		if _, err := cluster.Client.Discovery().ServerResourcesForGroupVersion("hostports.dev/v1alpha1"); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the CRD is still served"), err)
		}
		return nil
	})
	defer setFinalizers(`[]`)
	meanwhile()
}

// grant gives the test's own user exactly these rules, and returns that user's configuration.
func (e env) grant(rules ...string) *rest.Config {
	e.Helper()
	e.applyYAML(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, e.namespace, strings.Join(rules, ", ")))
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = e.namespace
	return config
}

// follow starts a source of pools, and passes each new table to see.
func (e env) follow(config *rest.Config, see func(*pools.Table)) *livepools.Source {
	e.Helper()
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	source, err := livepools.New(e.Context(), config, factory, portset.Set{}, func(_, after *pools.Table) { see(after) })
	e.must(err)
	factory.Start(e.Context().Done())
	return source
}

// awaitServing waits for the pools that serve, as "NAME=PORTS ...", or for an error that contains want.
func (e env) awaitServing(source *livepools.Source, want string) {
	e.Helper()
	testenv.Eventually(e, func() error {
		table := source.Table()
		if got := serving(table); got != want && (table.Err() == nil || !strings.Contains(table.Err().Error(), want)) {
			return fmt.Errorf("got pools %q and error %q, want %q", got, fmt.Sprint(table.Err()), want)
		}
		return nil
	})
}

func serving(table *pools.Table) string {
	var words []string
	for _, pool := range table.Serving() {
		words = append(words, fmt.Sprint(pool.Name, "=", pool.Ports))
	}
	return strings.Join(words, " ")
}

func TestSchedulingWithoutTheCRD(t *testing.T) {
	e, config := newEnv(t), testenv.Config("{poolSource: API}")
	e.node("n1", nil)
	e.installCRD()
	e.applyPoolSpec("default", restricted)
	stop := e.schedule(config)
	outsider := e.waits(e.pod("outsider", "p: tcp"), "namespace may not")

	e.deleteCRD(nil, "", func() {})
	cluster.Pending(t, outsider, pools.ErrNoCRD.Error())
	stop()

	e.schedule(config)
	e.binds(e.pod("plain"))
	e.binds(e.static("static", 80, v1.ProtocolTCP))
	games := env{t, cluster.Namespace(t, map[string]string{"team": "games"})}
	insider := games.waits(games.pod("insider", "p: tcp,port=7001"), pools.ErrNoCRD.Error())
	e.awaitMetric(1, "hostports_pool_source_failing", "profile", ourProfile, "reason", "no_crd")
	e.awaitMetric(2, "hostports_waiting_pods", "profile", ourProfile, "reason", "pools_unavailable")

	// The CRD returns empty, and the built-in pool must not open before the pools follow.
	e.installCRD()
	cluster.Pending(t, outsider, `no host port pool is serving under the name "default"`)
	e.applyPoolSpec("default", restricted)
	e.gets(insider, 7001)
	cluster.Pending(t, outsider, "namespace may not")
	e.awaitMetric(0, "hostports_pool_source_failing", "profile", ourProfile)
}

// The API server deletes the pools first, and serves the empty list until the CRD
// goes. Finalizers make that time as long as the test needs.
func TestDeletingTheCRDOpensNoPool(t *testing.T) {
	for name, c := range map[string]struct {
		rules  []string
		holder dynamic.ResourceInterface
		held   string
	}{
		"a finalizer on the CRD":                 {[]string{listPools, getCRD}, crdClient(), crdName},
		"a finalizer on a pool, and an old role": {[]string{listPools}, poolClient(), "overlapped"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.installCRD()
			e.applyPoolSpec("default", restricted)
			e.applyPool("overlapped", "7009-7020")
			var opened atomic.Value
			see := func(table *pools.Table) {
				if got := serving(table); got != "" && got != "default=7000-7009" {
					opened.Store(got)
				}
			}
			config := e.grant(c.rules...)
			running := e.follow(config, see)
			e.awaitServing(running, "default=7000-7009")

			e.deleteCRD(c.holder, c.held, func() {
				e.awaitServing(running, pools.ErrNoCRD.Error())
				e.awaitServing(e.follow(config, see), pools.ErrNoCRD.Error())
			})
			if got := opened.Load(); got != nil {
				t.Errorf("for a while, these pools served: %s", got)
			}
		})
	}
}

func TestPoolsFollowTheRightToListThem(t *testing.T) {
	e := newEnv(t)
	e.installCRD()
	e.applyPoolSpec("default", restricted)
	source := e.follow(e.grant(), func(*pools.Table) {})
	e.awaitServing(source, "is forbidden")

	// With no right to watch, the source lists again and again, and so sees that right go too.
	e.grant(`{apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list]}`)
	e.awaitServing(source, "default=7000-7009")
	e.grant()
	e.awaitServing(source, "is forbidden")

	// Under an old role, deleting just the pool still brings the built-in one back.
	e.grant(listPools)
	e.awaitServing(source, "default=7000-7009")
	e.must(poolClient().Delete(t.Context(), "default", metav1.DeleteOptions{}))
	e.awaitServing(source, "default=20000-29999")
}

func TestPoolsWaitForTheAPIServer(t *testing.T) {
	e := newEnv(t)
	e.installCRD()
	e.applyPoolSpec("default", restricted)
	var up atomic.Bool
	var attempts atomic.Int32
	config := rest.CopyConfig(cluster.Config)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if attempts.Add(1); !up.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}
	source := e.follow(config, func(*pools.Table) {})
	testenv.Eventually(t, func() error {
		if attempts.Load() == 0 {
			return errors.New("the source has not tried to connect")
		}
		return nil
	})
	up.Store(true)
	e.awaitServing(source, "default=7000-7009")
}
