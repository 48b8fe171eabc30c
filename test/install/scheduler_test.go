package install

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	featuretesting "k8s.io/component-base/featuregate/testing"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// replica is a scheduler process with the arguments, configuration and
// ServiceAccount of the installed Deployment.
type replica struct {
	*controlplane.Process
	container v1.Container
	port      int
}

func startReplica(t *testing.T, c *testenv.Cluster) *replica {
	t.Helper()
	port, err := controlplane.FreePort()
	testenv.Must(t, err)
	return &replica{c.RunInstalledScheduler(t, "--secure-port="+strconv.Itoa(port)), c.SchedulerPod(t).Containers[0], port}
}

// get asks as a kubelet or Prometheus does, without checking the certificate.
func (r *replica) get(path, token string) (body string, err error) {
	client, err := rest.HTTPClientFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return "", err
	}
	response, err := client.Get(fmt.Sprintf("https://127.0.0.1:%d%s", r.port, path))
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, response.Status)
	}
	return string(data), errors.Join(err, response.Body.Close())
}

func (r *replica) passesProbes(t *testing.T) {
	t.Helper()
	for _, probe := range []*v1.Probe{r.container.StartupProbe, r.container.LivenessProbe, r.container.ReadinessProbe} {
		testenv.Eventually(t, func() error {
			_, err := r.get(probe.HTTPGet.Path, "")
			return err
		})
	}
}

func wasNeverForbidden(t *testing.T, program *controlplane.Process) {
	t.Helper()
	log, err := os.ReadFile(program.Log)
	testenv.Must(t, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "is forbidden") {
			t.Fatal(line)
		}
	}
}

func expectPort(t *testing.T, c *testenv.Cluster, pod *v1.Pod, want string) {
	t.Helper()
	if got := c.Bound(t, pod).Annotations[podports.PortPrefix+"game"]; got != want {
		t.Fatalf("pod %s has port %q, want %s", pod.Name, got, want)
	}
}

func TestSchedulerUnderItsServiceAccount(t *testing.T) {
	controller := shared.RunInstalledController(t)
	u, namespace := as(shared, alice), shared.Namespace(t, nil)
	shared.AddNode(t, testenv.Node("n1"))
	create := func(pod *v1.Pod) *v1.Pod {
		pod, err := u.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		testenv.Must(t, err)
		return pod
	}

	leader := startLeader(t, shared)
	restored := create(annotated(testenv.Pod(namespace, "restored", "game: udp,port=25000"), assigned))
	expectPort(t, shared, restored, "25000")
	if message := shared.Event(t, restored, "Scheduled"); !strings.Contains(message, "game=25000/UDP") {
		t.Errorf("the event says %q", message)
	}
	standby := startReplica(t, shared)
	leader.passesProbes(t)
	standby.passesProbes(t)

	// A new pool wakes a pod, and reports its use.
	first := shared.Pending(t, create(testenv.Pod(namespace, "first", "game: udp,pool=small")), "small")
	addPool(t, shared, "small", "7000")
	expectPort(t, shared, first, "7000")
	pools := dynamic.NewForConfigOrDie(shared.Config).Resource(v1alpha1.HostPortPools)
	testenv.Eventually(t, func() error {
		pool, err := pools.Get(t.Context(), "small", metav1.GetOptions{})
		testenv.Must(t, err)
		if used, _, _ := unstructured.NestedInt64(pool.Object, "status", "used"); used != 1 {
			return fmt.Errorf("the status is %v", pool.Object["status"])
		}
		return nil
	})
	second := shared.Pending(t, create(testenv.Pod(namespace, "second", "game: udp,pool=small")), "small")

	t.Run("metrics", func(t *testing.T) { checkMetrics(t, leader, controller, namespace) })

	// The standby's takeover and its binds pass every policy.
	testenv.Must(t, leader.Signal(syscall.SIGTERM))
	<-leader.Done
	_, err := pools.Patch(t.Context(), "small", types.MergePatchType, []byte(`{"spec":{"ports":"7000-7001"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	expectPort(t, shared, second, "7001")

	// Preemption needs to delete pods.
	urgent := testenv.Pod(namespace, "urgent", "game: udp,pool=small,port=7000")
	urgent.Spec.PriorityClassName = "system-cluster-critical"
	expectPort(t, shared, create(urgent), "7000")

	for _, program := range []*controlplane.Process{leader.Process, standby.Process, controller.Process} {
		wasNeverForbidden(t, program)
	}
}

func TestOurPodsMeetRestrictedPodSecurity(t *testing.T) {
	namespace := shared.Namespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	for _, name := range []string{release, "hostport-controller"} {
		d, err := shared.Client.AppsV1().Deployments(testenv.ChartNamespace).Get(t.Context(), name, metav1.GetOptions{})
		testenv.Must(t, err)
		_, err = as(shared, alice).try(t, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p"}, Spec: d.Spec.Template.Spec})
		testenv.Must(t, err)
	}
}

// The chart spells its role out, so a Kubernetes upgrade could leave it behind.
// Feature gates add to kube-scheduler's role, so all of them are turned on.
func TestRoleKeepsUpWithKubeSchedulers(t *testing.T) {
	ours, err := shared.Client.RbacV1().ClusterRoles().Get(t.Context(), release, metav1.GetOptions{})
	testenv.Must(t, err)
	featuretesting.SetFeatureGatesDuringTest(t, utilfeature.DefaultFeatureGate, featuretesting.FeatureOverrides{"AllAlpha": true, "AllBeta": true})
	roles := bootstrappolicy.ClusterRoles()
	for _, name := range []string{"system:kube-scheduler", "system:volume-scheduler"} {
		stock := roles[slices.IndexFunc(roles, func(role rbacv1.ClusterRole) bool { return role.Name == name })]
		_, missing := rbacvalidation.Covers(ours.Rules, stock.Rules)
		for _, rule := range missing {
			unused := slices.Contains([]string{"coordination.k8s.io", "extensions"}, rule.APIGroups[0]) || rule.Resources[0] == "bindings" ||
				rule.Resources[0] == "resourceclaims/status" && slices.Contains([]string{"get", "list", "watch"}, rule.Verbs[0])
			if !unused {
				t.Errorf("%s also has %s", name, &rule)
			}
		}
	}
}

func TestSchedulerMayDoNoMore(t *testing.T) {
	for _, action := range []authorizationv1.ResourceAttributes{
		{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: "kube-system", Name: "kube-scheduler"},
		{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: "kube-node-lease"},
		{Verb: "patch", Group: "hostports.dev", Resource: "hostportpools"},
		{Verb: "get", Resource: "secrets", Namespace: "kube-system"},
		{Verb: "list", Resource: "configmaps", Namespace: "kube-system"},
		{Verb: "create", Resource: "pods"},
		{Verb: "patch", Resource: "pods"},
		{Verb: "patch", Resource: "nodes"},
		{Verb: "patch", Group: "hostports.dev", Resource: "hostportpools", Subresource: "status"},
		{Verb: "update", Group: "hostports.dev", Resource: "hostportpoolsummaries"},
		{Verb: "create", Group: "discovery.k8s.io", Resource: "endpointslices"},
		{Verb: "update", Resource: "nodes"},
	} {
		review, err := shared.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: schedulerUser, ResourceAttributes: &action},
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
		if review.Status.Allowed {
			t.Errorf("the scheduler may %s %s", action.Verb, action.Resource)
		}
	}
}
