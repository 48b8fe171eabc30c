package testenv

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
)

// Run runs a program until the test ends.
func Run(t testing.TB, program controlplane.Command, args ...string) *controlplane.Process {
	t.Helper()
	process, err := withOwnPace(program).Start(filepath.Join(t.TempDir(), "log"), args...)
	Must(t, err)
	t.Cleanup(func() {
		if process.Stop(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", filepath.Base(program[0]), process.LogTail())
		}
	})
	return process
}

// Controller is a running hostport-controller.
type Controller struct {
	*controlplane.Process
	Address string
}

// RunInstalledController is StartInstalledController with the webhook at a URL on loopback. It returns once the API server reaches that.
func (c *Cluster) RunInstalledController(t testing.TB, flags ...string) Controller {
	t.Helper()
	controller := c.StartInstalledController(t, append([]string{"--webhook-url=https://" + FreeAddress(t)}, flags...)...)
	controller.AwaitReady(t)
	c.AwaitWebhook(t)
	return controller
}

// StartInstalledController starts a controller process with the arguments and ServiceAccount of the chart's Deployment, and
// with more flags. Without those it serves no webhook. When the test ends it hands its lease over, so the next starts at once.
func (c *Cluster) StartInstalledController(t testing.TB, flags ...string) Controller {
	t.Helper()
	d, err := c.Client.AppsV1().Deployments(ChartNamespace).Get(t.Context(), "hostport-controller", metav1.GetOptions{})
	Must(t, err)
	pod := d.Spec.Template.Spec
	controller := Controller{Address: FreeAddress(t)}
	own := []string{"--kubeconfig=" + c.KubeconfigOf(t, pod.ServiceAccountName), "--listen-address=" + controller.Address, "--webhook-address="}
	controller.Process = Run(t, Program(t, "controller"), slices.Concat(pod.Containers[0].Args, own, flags)...)
	t.Cleanup(controller.Shutdown)
	return controller
}

// FreeAddress returns an address on loopback at which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := controlplane.FreePort()
	Must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

// AwaitReady returns once the controller passes its readiness probe.
func (c Controller) AwaitReady(t testing.TB) {
	t.Helper()
	Eventually(t, func() error {
		if c.Exited() {
			t.Fatal("the controller has exited")
		}
		_, err := c.Get("/readyz")
		return err
	})
}

// AwaitWebhook returns once a pod with a request gets an answer from the webhook, whatever that is.
func (c *Cluster) AwaitWebhook(t testing.TB) {
	t.Helper()
	Eventually(t, func() error {
		_, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), Pod(metav1.NamespaceDefault, "trial", "trial: tcp"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsInternalError(err) {
			return err
		}
		return nil
	})
}

// Shutdown stops the controller as a kubelet does.
func (c Controller) Shutdown() {
	_ = c.Signal(syscall.SIGTERM) // fails only if it has exited
	<-c.Done
}

// Get returns the body of one of the controller's pages.
func (c Controller) Get(path string) (string, error) {
	response, err := http.Get("http://" + c.Address + path)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, response.Status)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

// AwaitMetrics returns once the controller exports all these lines, each without the prefix hostports_controller_.
func (c Controller) AwaitMetrics(t testing.TB, lines ...string) {
	t.Helper()
	Eventually(t, func() error {
		metrics, err := c.Get("/metrics")
		for _, line := range lines {
			if !strings.Contains(metrics, "\nhostports_controller_"+line+"\n") {
				err = errors.Join(err, fmt.Errorf("the controller does not export %s", line))
			}
		}
		return err
	})
}

// RunControllerManager runs some of Kubernetes' own controllers until the test ends.
func (c *Cluster) RunControllerManager(t testing.TB, controllers string, flags ...string) *controlplane.Process {
	t.Helper()
	program, err := Tool(".", "kube-controller-manager")
	Must(t, err)
	return Run(t, program, append([]string{"--kubeconfig=" + c.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--controllers=" + controllers}, flags...)...)
}

// Report writes a running pod's status, in the kubelet's place.
func (c *Cluster) Report(t testing.TB, pod *v1.Pod, ready v1.ConditionStatus, addresses ...string) {
	t.Helper()
	pod = &v1.Pod{ObjectMeta: *pod.ObjectMeta.DeepCopy(), Spec: pod.Spec, Status: v1.PodStatus{
		Phase: v1.PodRunning, QOSClass: pod.Status.QOSClass, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: ready}},
	}}
	for _, address := range addresses {
		pod.Status.PodIP, pod.Status.PodIPs = addresses[0], append(pod.Status.PodIPs, v1.PodIP{IP: address})
	}
	pod.ResourceVersion = ""
	_, err := c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	Must(t, err)
}

// Install installs the chart with these Helm flags, and returns once its policies are in force.
// It leaves the scheduler's lease released, so that a scheduler leads at once.
func (c *Cluster) Install(t testing.TB, flags ...string) {
	t.Helper()
	_, err := c.Client.CoordinationV1().Leases(ChartNamespace).Create(t.Context(), ReleasedLease(SchedulerName), metav1.CreateOptions{})
	Must(t, err)
	c.Upgrade(t, flags...)
	// A running API server takes up new policies in its own time. A new one has them all.
	Must(t, c.RestartAPIServer(t.Context()))
}

// Upgrade gives the release the default values, and then these Helm flags. It leaves it to
// test/install to check the objects against the server's OpenAPI schema, which is slow to build.
func (c *Cluster) Upgrade(t testing.TB, flags ...string) {
	t.Helper()
	_, err := Helm(append([]string{"upgrade", "--install", "--reset-values", "--disable-openapi-validation", "hostport-scheduler", ChartDir(), "--kubeconfig=" + c.Kubeconfig, "--namespace=" + ChartNamespace}, flags...)...)
	Must(t, err)
}
