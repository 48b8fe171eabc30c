package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
)

// Token returns a bearer token of a ServiceAccount.
func (c *Cluster) Token(t testing.TB, namespace, account string) string {
	t.Helper()
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Must(t, err)
	return request.Status.Token
}

// KubeconfigOf writes a kubeconfig for one of the chart's ServiceAccounts, and returns its path.
func (c *Cluster) KubeconfigOf(t testing.TB, account string) string {
	t.Helper()
	config, path := rest.CopyConfig(c.Config), filepath.Join(t.TempDir(), "kubeconfig")
	config.BearerToken = c.Token(t, ChartNamespace, account)
	Must(t, controlplane.WriteKubeconfig(config, path))
	return path
}

// SchedulerPod returns the pod of the scheduler's Deployment, on a cluster that has the chart.
func (c *Cluster) SchedulerPod(t testing.TB) v1.PodSpec {
	t.Helper()
	d, err := c.Client.AppsV1().Deployments(ChartNamespace).Get(t.Context(), "hostport-scheduler", metav1.GetOptions{})
	Must(t, err)
	return d.Spec.Template.Spec
}

// RunInstalledScheduler runs a scheduler process with the arguments, configuration
// and ServiceAccount of that Deployment, and with more flags, until the test ends.
func (c *Cluster) RunInstalledScheduler(t testing.TB, flags ...string) *controlplane.Process {
	t.Helper()
	pod := c.SchedulerPod(t)
	files, err := c.Client.CoreV1().ConfigMaps(ChartNamespace).Get(t.Context(), pod.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
	Must(t, err)
	mount := t.TempDir()
	for name, data := range files.Data {
		Must(t, os.WriteFile(filepath.Join(mount, name), []byte(data), 0o600))
	}
	kubeconfig := c.KubeconfigOf(t, pod.ServiceAccountName)
	args := []string{"--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig}
	for _, arg := range pod.Containers[0].Args {
		args = append(args, strings.ReplaceAll(arg, pod.Containers[0].VolumeMounts[0].MountPath, mount))
	}
	return RunScheduler(t, Program(t, "scheduler"), kubeconfig, "", append(args, flags...)...)
}
