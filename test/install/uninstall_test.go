package install

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/test/testenv"
)

// uninstall runs "helm uninstall", in the kubelet's place runs the hook's Job, and checks what is left.
// No node can be wiped here, so the Job fails, and the release must go all the same.
func uninstall(t *testing.T, c *testenv.Cluster) {
	t.Helper()
	ctx, namespace := t.Context(), c.Namespace(t, nil)
	node := testenv.Node("forwarding")
	node.Labels["hostports.dev/forwarding"] = "true"
	node.Annotations = map[string]string{"hostports.dev/agent": "running", "hostports.dev/listening": "22", "hostports.dev/reserved": "23"}
	node.Status.Capacity["udp.hostports.dev/default"] = resource.MustParse("10")
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
	c.AddNode(t, node)
	for name, manager := range map[string]string{"ours": services.Manager, "theirs": "example.com"} {
		_, err := c.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelManagedBy: manager}}, AddressType: discoveryv1.AddressTypeIPv4,
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}

	handedOver := annotated(testenv.Pod(namespace, "handed-over"), map[string]string{"hostports.dev/handed-over": "true"})
	ofJob := handedOver.DeepCopy()
	handedOver.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "d", Controller: new(true)}}
	c.Create(t, handedOver)
	ofJob.Name, ofJob.OwnerReferences = "of-job", []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "j", UID: "j", Controller: new(true)}}
	ofJob.Finalizers = []string{batchv1.JobTrackingFinalizer} // with which the Job would count it as failed
	c.Create(t, ofJob)

	done := make(chan error)
	go func() { done <- helm(c, "uninstall", release) }()
	var job *batchv1.Job
	var wiper *appsv1.DaemonSet
	testenv.Eventually(t, func() (err error) {
		if job, err = c.Client.BatchV1().Jobs(testenv.ChartNamespace).Get(ctx, "hostport-cleanup", metav1.GetOptions{}); err == nil {
			wiper, err = c.Client.AppsV1().DaemonSets(testenv.ChartNamespace).Get(ctx, "hostport-agent-cleanup", metav1.GetOptions{})
		}
		return err
	})
	pod := job.Spec.Template.Spec
	cleanup := testenv.Run(t, testenv.Program(t, "controller"), slices.Concat(pod.Containers[0].Args, []string{"--timeout=1s", "--kubeconfig=" + c.KubeconfigOf(t, pod.ServiceAccountName)})...)
	<-cleanup.Done
	testenv.Must(t, refusal(errors.New(cleanup.LogTail()), "may still have forwarding rules"))
	const failed = `{"status":{"startTime":"2000-01-01T00:00:00Z","conditions":[{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}}`
	_, err := c.Client.BatchV1().Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, []byte(failed), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	testenv.Must(t, refusal(<-done, "hostport-cleanup"))
	testenv.Must(t, refusal(helm(c, "status", release), "not found"))

	node, err = c.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	testenv.Must(t, err)
	wiper.Spec.Template.Spec.NodeSelector[v1.LabelHostname] = node.Name
	if diff := cmp.Diff(wiper.Spec.Template.Spec.NodeSelector, node.Labels) + cmp.Diff(map[string]string{"hostports.dev/reserved": "23"}, node.Annotations); diff != "" || len(node.Status.Capacity) != 3 || len(node.Status.Allocatable) != 3 {
		t.Errorf("the node has %v, and (-want +got):\n%s", node.Status, diff)
	}
	left, err := c.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{})
	if testenv.Must(t, err); len(left.Items) != 1 || left.Items[0].Name != "theirs" {
		t.Errorf("the slices are %v", left.Items)
	}
	_, secretErr := c.Client.CoreV1().Secrets(testenv.ChartNamespace).Get(ctx, secretName, metav1.GetOptions{})
	_, leaseErr := c.Client.CoordinationV1().Leases(testenv.ChartNamespace).Get(ctx, controllerName, metav1.GetOptions{})
	_, roleErr := c.Client.RbacV1().ClusterRoles().Get(ctx, "hostport-cleanup", metav1.GetOptions{})
	_, podErr := c.Client.CoreV1().Pods(namespace).Get(ctx, handedOver.Name, metav1.GetOptions{})
	_, jobPodErr := c.Client.CoreV1().Pods(namespace).Get(ctx, ofJob.Name, metav1.GetOptions{})
	for what, err := range map[string]error{"pod that waits for our scheduler": podErr, "Job's pod": jobPodErr, "Secret": secretErr, "Lease": leaseErr, "hook's role": roleErr} {
		if !apierrors.IsNotFound(err) {
			t.Errorf("the %s is left: %v", what, err)
		}
	}
	testenv.Must(t, c.Client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}))
}

// "helm template | kubectl apply" runs the hook's Job on a cluster that is in use.
func TestCleanupLeavesAnInstallationAlone(t *testing.T) {
	tenant(t)
	cleanup := testenv.Run(t, testenv.Program(t, "controller"), "cleanup", "--kubeconfig="+shared.Kubeconfig)
	<-cleanup.Done
	testenv.Must(t, refusal(errors.New(cleanup.LogTail()), "Removing nothing"))
	_, err := shared.Client.CoreV1().Secrets(testenv.ChartNamespace).Get(t.Context(), secretName, metav1.GetOptions{})
	testenv.Must(t, err)
}

func TestPlainManifestKeepsThePools(t *testing.T) {
	if *olderServer != "" {
		t.Skip("an older server gets the chart, and Helm never deletes that CRD")
	}
	err := dynamic.NewForConfigOrDie(shared.Config).Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
		Delete(t.Context(), "hostportpools.hostports.dev", metav1.DeleteOptions{DryRun: dryRun.DryRun})
	testenv.Must(t, refusal(err, "every HostPortPool would go with it"))
}
