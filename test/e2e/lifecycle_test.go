//go:build e2e && lifecycle

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/test/testenv"
)

// control runs the program in E2E_NODE_CONTROL: docker for kind, whose nodes are
// containers, or a script that takes the same arguments for the two-kubelet cluster.
func control(t *testing.T, stdin io.Reader, args ...string) {
	t.Helper()
	cmd := exec.Command(os.Getenv("E2E_NODE_CONTROL"), args...)
	cmd.Stdin = stdin
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// onNode runs a command as root on a node. stdin may be nil.
func onNode(t *testing.T, node string, stdin io.Reader, command ...string) {
	t.Helper()
	control(t, stdin, append([]string{"exec", "--interactive", node}, command...)...)
}

// restartNode reboots a node. It does not wait for the kubelet.
func restartNode(t *testing.T, node string) {
	t.Helper()
	control(t, nil, "restart", node)
}

const stockSchedulers = "component=kube-scheduler"

// controlPlane returns the node that has kubeadm's static pod for kube-scheduler, and kubectl.
func controlPlane(t *testing.T) string {
	t.Helper()
	return awaitReady(t, metav1.NamespaceSystem, stockSchedulers, 1)[0].Spec.NodeName
}

func kubectl(t *testing.T, args ...string) {
	t.Helper()
	onNode(t, controlPlane(t), nil, append([]string{"kubectl"}, args...)...)
}

// withoutChart uninstalls the suite's release until the test has ended.
func withoutChart(t *testing.T) {
	t.Helper()
	testenv.Must(t, uninstall())
	t.Cleanup(func() { testenv.Must(t, install()) })
	awaitReady(t, testenv.ChartNamespace, "app.kubernetes.io/part-of=hostport-scheduler", 0)
}

// answers asks a pod that has the request "game", and listens on 7777 unless it is on the host network.
func answers(t *testing.T, pod *v1.Pod) error {
	t.Helper()
	return reaches(pod, portOf(t, pod, "game"), listensOn(t, pod))
}

func listensOn(t *testing.T, pod *v1.Pod) int {
	t.Helper()
	if pod.Spec.HostNetwork {
		return portOf(t, pod, "game")
	}
	return 7777
}

// keepsItsPorts returns a check that a pod is the same one, with the same record, and ready.
func keepsItsPorts(before *v1.Pod) func(*v1.Pod) error {
	return func(pod *v1.Pod) error {
		if was, is := before.Annotations[podports.RecordKey], pod.Annotations[podports.RecordKey]; is != was || pod.UID != before.UID {
			return fmt.Errorf("pod %s had %s, and has %s", pod.Name, was, is)
		}
		return isReady(pod)
	}
}
