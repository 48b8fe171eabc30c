package sandbox

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"hostports.dev/scheduler/internal/kube/informer"
)

// standInForKubelets does the two things that controllers need a kubelet for: it
// reports bound pods as ready, and finishes their deletion. It stops when ctx ends.
func standInForKubelets(ctx context.Context, client kubernetes.Interface) error {
	pods := coreinformers.NewPodInformer(client, metav1.NamespaceAll, time.Second, nil)
	_, err := pods.AddEventHandler(informer.OnChange(func(_, pod *v1.Pod) {
		if pod != nil && pod.Spec.NodeName != "" {
			_ = advance(ctx, client, pod.DeepCopy()) // the next resync tries again
		}
	}))
	go pods.RunWithContext(ctx)
	return err
}

// advance takes a pod one step: from bound to running, from deleted to stopped, from stopped to gone.
func advance(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) error {
	pods, deleted, ready := client.CoreV1().Pods(pod.Namespace), pod.DeletionTimestamp != nil, v1.ConditionFalse
	switch {
	case deleted && podutil.IsPodTerminal(pod):
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	case deleted:
		pod.Status.Phase = v1.PodFailed
	case pod.Status.Phase == v1.PodPending:
		pod.Status.Phase, pod.Status.StartTime, ready = v1.PodRunning, new(metav1.Now()), v1.ConditionTrue
		address, err := addressFor(ctx, client, pod)
		if err != nil {
			return err
		}
		pod.Status.PodIP, pod.Status.PodIPs = address, []v1.PodIP{{IP: address}}
		for _, c := range pod.Spec.Containers {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, v1.ContainerStatus{
				Name: c.Name, Image: c.Image, Ready: true, State: v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: metav1.Now()}},
			})
		}
	default:
		return nil
	}
	podutil.UpdatePodCondition(&pod.Status, &v1.PodCondition{Type: v1.PodReady, Status: ready, Reason: "Sandbox", Message: "no containers run in the sandbox"})
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// podsSoFar numbers the addresses on the pod network.
var podsSoFar atomic.Uint32

// addressFor returns the node's internal address on the host network, and otherwise a new one in 10.0.0.0/8.
func addressFor(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) (string, error) {
	if pod.Spec.HostNetwork {
		node, err := client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		if addresses, err := nodeutil.GetNodeHostIPs(node); err == nil {
			return addresses[0].String(), nil
		}
	}
	n := podsSoFar.Add(1)
	return netip.AddrFrom4([4]byte{10, 244 + byte(n>>16), byte(n >> 8), byte(n)}).String(), nil
}
