//go:build e2e && lifecycle

package e2e

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
