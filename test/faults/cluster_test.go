package faults

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/faults/checker"
	"hostports.dev/scheduler/test/testenv"
)

const (
	namespace = "faults"
	leaseName = "hostport-scheduler"

	// Pods of these priority classes go first; only the second kind preempts.
	classFirst      = "first"
	classPreempting = "preempting"
)

// pools are small, so that a port that is wrongly thought free is soon chosen.
var pools = map[string]checker.Pool{
	"default": {First: 7000, Last: 7007},
	"media":   {First: 8000, Last: 8011},
}

// newCluster starts a cluster for one test alone, which may restart it or add policies to it.
func newCluster(t testing.TB, options controlplane.Options) *testenv.Cluster {
	t.Helper()
	options.APIServerFlags = []string{"--enable-priority-and-fairness=false"} // it exempts this client, at a cost
	c := testenv.New(t, options)
	c.Client = clientOf(c, c.APIServers[0])

	_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &v1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{"hostports.dev/allow-forwarding": "true"},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	for name, policy := range map[string]v1.PreemptionPolicy{classFirst: v1.PreemptNever, classPreempting: v1.PreemptLowerPriority} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: 1, PreemptionPolicy: &policy}
		_, err := c.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	return c
}

// oneServer is a control plane of one API server and one etcd member.
var oneServer controlplane.Options

func clientOf(c *testenv.Cluster, server *controlplane.Server) kubernetes.Interface {
	config := c.ConfigFor(server)
	config.ContentType, config.WarningHandler = runtime.ContentTypeProtobuf, rest.NoWarnings{}
	return kubernetes.NewForConfigOrDie(config)
}

func apiOf(t testing.TB, c *testenv.Cluster) *client.Client {
	api, err := client.New(c.Config)
	testenv.Must(t, err)
	return api
}

// installCRD returns once one of the chart's CRDs is served.
func installCRD(t testing.TB, c *testenv.Cluster, resource schema.GroupVersionResource) {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(testenv.ChartDir(), "files", resource.Group+"_"+resource.Resource+".yaml"))
	testenv.Must(t, err)
	objects, err := testenv.DecodeManifest(bytes.NewReader(manifest))
	testenv.Must(t, err)
	testenv.Must(t, testenv.Apply(t.Context(), c.Config, objects...))
	testenv.Eventually(t, func() error {
		_, err := dynamic.NewForConfigOrDie(c.Config).Resource(resource).List(t.Context(), metav1.ListOptions{})
		return err
	})
}

// installFencingPolicy returns once the chart's policy refuses a stranger's binds, on every API server.
func installFencingPolicy(t testing.TB, c *testenv.Cluster) {
	t.Helper()
	installCRD(t, c, v1alpha1.HostPortLeaders)
	// The policy refuses nothing while no leader has announced itself.
	_, err := apiOf(t, c).Leaders(metav1.NamespaceSystem).Create(t.Context(), &v1alpha1.HostPortLeader{ObjectMeta: metav1.ObjectMeta{Name: leaseName}, Holder: "nobody"}, metav1.CreateOptions{})
	testenv.Must(t, ignore(apierrors.IsAlreadyExists, err))
	objects, err := testenv.RenderChart("--show-only=templates/policy-fencing.yaml")
	testenv.Must(t, err)
	testenv.Must(t, testenv.Apply(t.Context(), c.Config, objects...))
	for _, server := range c.APIServers {
		pods := clientOf(c, server).CoreV1().Pods(namespace)
		testenv.Eventually(t, func() error { return unless(isFenced(t, pods, "stranger"), "the policy lets a stranger bind") })
	}
}

// isFenced reports whether the fencing policy refuses a bind by sender.
func isFenced(t testing.TB, pods corev1.PodInterface, sender string) bool {
	binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "absent"}, Target: v1.ObjectReference{Name: "absent"}}
	err := pods.Bind(t.Context(), binding, metav1.CreateOptions{FieldManager: "hostports-leader:" + sender})
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "fencing.hostports.dev")
}

func deleteAllPods(t testing.TB, c *testenv.Cluster) {
	t.Helper()
	testenv.Eventually(t, func() error {
		return c.Client.CoreV1().Pods(namespace).DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{})
	})
}

func deleteLease(t testing.TB, c *testenv.Cluster) {
	t.Helper()
	testenv.Eventually(t, func() error {
		return ignore(apierrors.IsNotFound, c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(t.Context(), leaseName, metav1.DeleteOptions{}))
	})
}

// ignore drops the error that a request gets when an earlier try has succeeded unanswered.
func ignore(expected func(error) bool, err error) error {
	if expected(err) {
		return nil
	}
	return err
}
