//go:build e2e && kind

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

// docker runs Docker's client. Each node of kind is a container of the node's name.
func docker(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func controlPlane(t *testing.T) string {
	t.Helper()
	nodes, err := cluster.Client.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{LabelSelector: "node-role.kubernetes.io/control-plane"})
	testenv.Must(t, err)
	return nodes.Items[0].Name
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

func TestClusterDNS(t *testing.T) {
	ns := namespace(t)
	pods := start(t,
		on(server(ns, "client", podNetwork, "7777", "game: 7777/tcp+udp"), workers[0]),
		on(server(ns, "backend", podNetwork, "8080"), workers[1]),
	)
	_, err := cluster.Client.CoreV1().Services(ns).Create(t.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "backend"},
		Spec:       v1.ServiceSpec{Selector: pods[1].Labels, Ports: []v1.ServicePort{{Port: 8080}}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		answer, err := echo.AskVia(workers[0].endpoints(portOf(t, pods[0], "game"))[0], "tcp", "backend."+ns+".svc.cluster.local.:8080")
		if err == nil && answer.Server != "backend" {
			t.Fatalf("the name led to %s", answer.Server)
		}
		return err
	})
}
