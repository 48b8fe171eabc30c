// Package install tests the chart on a real API server: what it installs, the
// scheduler and the controller under their RBAC, and admission as an ordinary user.
package install

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

const (
	release       = "hostport-scheduler"
	schedulerUser = "system:serviceaccount:kube-system:hostport-scheduler"
	// alice may do anything to pods and workloads, so that only policies stop her.
	alice = "alice"
)

// shared has the chart with its default values.
var shared *testenv.Cluster

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	if shared, err = testenv.Start(server()); err == nil {
		// A running API server takes up new policies in its own time. A new one has them all.
		ctx := context.Background()
		if err = errors.Join(installDefaults(shared), applyYAML(ctx, shared, users), shared.RestartAPIServer(ctx)); err == nil {
			m.Run()
		}
		err = errors.Join(err, shared.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const users = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenant}
rules:
- {apiGroups: ["", apps, batch], resources: [pods, pods/status, pods/binding, bindings, services, deployments, daemonsets, statefulsets, jobs, cronjobs], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alice}]
`

func applyYAML(ctx context.Context, c *testenv.Cluster, manifest string) error {
	objects, err := testenv.DecodeManifest(strings.NewReader(manifest))
	if err != nil {
		return err
	}
	return testenv.Apply(ctx, c.Config, objects...)
}

func helm(c *testenv.Cluster, args ...string) error {
	_, err := testenv.Helm(append(args, "--kubeconfig="+c.Kubeconfig, "--namespace="+testenv.ChartNamespace)...)
	return err
}

// helmInstall installs or upgrades the release.
func helmInstall(c *testenv.Cluster, flags ...string) error {
	return helm(c, append([]string{"upgrade", "--install", "--reset-values", release, testenv.ChartDir()}, flags...)...)
}

// user is a client that remembers the server's warnings.
type user struct {
	kubernetes.Interface
	warnings []string
}

func (u *user) HandleWarningHeader(_ int, _, text string) { u.warnings = append(u.warnings, text) }

func as(c *testenv.Cluster, name string, groups ...string) *user {
	u, config := &user{}, rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	config.WarningHandler = u
	u.Interface = kubernetes.NewForConfigOrDie(config)
	return u
}

// try sends a pod through admission without storing it.
func (u *user) try(t *testing.T, pod *v1.Pod) (*v1.Pod, error) {
	u.warnings = nil
	return u.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, dryRun)
}

// refusal returns nil if err contains want, or if want is empty and err is nil.
func refusal(err error, want string) error {
	switch {
	case want == "":
		return err
	case err == nil:
		return fmt.Errorf("accepted; want a refusal with %q", want)
	case !strings.Contains(err.Error(), want):
		return fmt.Errorf("want a refusal with %q, got: %w", want, err)
	}
	return nil
}

// tenant returns alice and a namespace on the shared cluster, where a controller runs until the test ends.
func tenant(t *testing.T) (*user, string) {
	t.Helper()
	shared.RunInstalledController(t)
	awaitPool(t, shared, podports.DefaultPool)
	return as(shared, alice), shared.Namespace(t, nil)
}

func api(t *testing.T, c *testenv.Cluster) *client.Client {
	t.Helper()
	api, err := client.New(c.Config)
	testenv.Must(t, err)
	return api
}

func awaitPool(t *testing.T, c *testenv.Cluster, name string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		_, err := api(t, c).Pools().Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
}

// expect waits until the pod is refused with want, or else accepted.
func (u *user) expect(t *testing.T, pod *v1.Pod, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		_, err := u.try(t, pod)
		return refusal(err, want)
	})
}

// plainPod returns a pod that has nothing to do with host ports.
func plainPod(namespace, name string) *v1.Pod {
	pod := testenv.Pod(namespace, name)
	pod.Spec.SchedulerName, pod.Spec.HostNetwork = "", false
	return pod
}
