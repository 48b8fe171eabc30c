package testenv

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// BindWithPorts binds a pod in the scheduler's place. firstPorts answer its
// requests, in the order of their names.
func (c *Cluster) BindWithPorts(t testing.TB, pod *v1.Pod, node string, firstPorts ...int) *v1.Pod {
	t.Helper()
	requests, err := podports.Requests(pod)
	Must(t, err)
	var ports []podports.Assigned
	for i, request := range requests {
		ports = append(ports, request.Assign(firstPorts[i]))
	}
	annotations, err := podports.BindingAnnotations(pod, node, podports.Addresses{}, requests, ports)
	Must(t, err)
	Must(t, c.Client.CoreV1().Pods(pod.Namespace).Bind(t.Context(), &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Annotations: annotations},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
	return c.Bound(t, pod)
}
