package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

const (
	restricted = `{ports: "7000-7009", namespaceSelector: {matchLabels: {team: games}}}`
	noSuchPool = "no host port pool is serving under the name "
)

func (e env) api() *client.Client {
	api, err := client.New(cluster.Config)
	e.must(err)
	return api
}

// install returns once one of the chart's CRDs is served.
func (e env) install(resource schema.GroupVersionResource) {
	e.Helper()
	manifest, err := os.ReadFile(filepath.Join(testenv.ChartDir(), "files", resource.Group+"_"+resource.Resource+".yaml"))
	e.must(err)
	e.applyYAML(string(manifest))
	testenv.Eventually(e, func() error {
		served, err := cluster.Client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
		if err == nil && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
			err = errors.New("the CRD is not served")
		}
		return err
	})
}

// installCRD installs that of the pools, and deletes all pools when the test ends.
func (e env) installCRD() {
	e.Helper()
	e.install(v1alpha1.HostPortPools)
	e.Cleanup(func() {
		if err := poolClient().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			e.must(err)
		}
	})
}

// deleteCRD returns once that of the pools has gone.
func (e env) deleteCRD() {
	e.Helper()
	crds := dynamic.NewForConfigOrDie(cluster.Config).Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	testenv.Eventually(e, func() error {
		if err := crds.Delete(e.Context(), v1alpha1.HostPortPools.GroupResource().String(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the CRD is still there"), err)
		}
		return nil
	})
}

// Rights that the scheduler needs beyond kube-scheduler's.
const (
	readPools  = `{apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}`
	readClaims = `{apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [list, watch]}`
	readSlices = `{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}`
)

// grant gives the test's own user kube-scheduler's rights and exactly these more, and returns that user's kubeconfig.
func (e env) grant(rules ...string) (kubeconfig string) {
	e.Helper()
	e.applyYAML(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}", e.namespace, strings.Join(rules, ", ")))
	for i, role := range []string{e.namespace, "system:kube-scheduler", "system:volume-scheduler"} {
		e.applyYAML(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s-%[2]d}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[3]q}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, e.namespace, i, role))
	}
	config, kubeconfig := rest.CopyConfig(cluster.Config), filepath.Join(e.TempDir(), "kubeconfig")
	config.Impersonate.UserName = e.namespace
	e.must(controlplane.WriteKubeconfig(config, kubeconfig))
	return kubeconfig
}

func TestSchedulingWithoutTheCRD(t *testing.T) {
	e, config := newEnv(t), testenv.Config("{poolSource: API}")
	e.node("n1", nil)
	e.installCRD()
	e.applyPoolSpec("default", restricted)
	stop := e.schedule(config)
	outsider := e.waits(e.pod("outsider", "p: tcp"), "namespace may not")

	e.deleteCRD()
	cluster.Pending(t, outsider, pools.ErrNoCRD.Error())
	stop()

	e.schedule(config)
	e.binds(e.pod("plain"))
	e.binds(e.static("static", 80, v1.ProtocolTCP))
	games := env{t, cluster.Namespace(t, map[string]string{"team": "games"})}
	insider := games.waits(games.pod("insider", "p: tcp,port=7001"), pools.ErrNoCRD.Error())
	e.awaitMetric(1, "hostports_pool_source_failing", "profile", ourProfile, "reason", "no_crd")
	e.awaitMetric(2, "hostports_waiting_pods", "profile", ourProfile, "reason", "pools_unavailable")

	// The CRD returns empty, which opens nothing.
	e.installCRD()
	cluster.Pending(t, outsider, noSuchPool+`"default"`)
	e.applyPoolSpec("default", restricted)
	e.gets(insider, 7001)
	cluster.Pending(t, outsider, "namespace may not")
	e.awaitMetric(0, "hostports_pool_source_failing", "profile", ourProfile)
}

func TestPodsWithPortsWaitForEachRightToRead(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.installCRD()
	e.install(v1alpha1.HostPortLeaders)
	e.applyPool("default", "7000-7001")
	e.claim("away", time.Hour, time.Hour)
	e.scheduleAs(e.grant(), testenv.Config("{poolSource: API}")+"podMaxBackoffSeconds: 1\n")

	pod := e.waits(e.pod("a", "p: tcp"), "cannot read the HostPortClaim objects")
	e.awaitMetric(1, "hostports_read_failing", "resource", "hostportclaims")
	e.binds(e.pod("plain"))
	e.grant(readClaims)
	cluster.Pending(t, pod, "cannot read the controller's EndpointSlices")
	e.awaitMetric(1, "hostports_read_failing", "resource", "endpointslices")
	e.grant(readClaims, readSlices)
	cluster.Pending(t, pod, "cannot read the host port pools")
	e.awaitMetric(1, "hostports_pool_source_failing", "profile", ourProfile, "reason", "forbidden")
	e.grant(readClaims, readSlices, readPools)
	e.gets(pod, 7001)
	e.awaitMetric(0, "hostports_read_failing")
}
