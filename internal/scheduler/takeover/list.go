package takeover

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// currentLists returns a client whose pod lists are never stale. Unless it streams
// its first list, an informer asks for resourceVersion 0, which any API server
// may answer from a cache that lacks the latest binds.
func currentLists(client kubernetes.Interface) kubernetes.Interface { return currentClient{client} }

type currentClient struct{ kubernetes.Interface }

func (c currentClient) CoreV1() corev1.CoreV1Interface { return currentCore{c.Interface.CoreV1()} }

type currentCore struct{ corev1.CoreV1Interface }

func (c currentCore) Pods(namespace string) corev1.PodInterface {
	return currentPods{c.CoreV1Interface.Pods(namespace)}
}

type currentPods struct{ corev1.PodInterface }

func (p currentPods) List(ctx context.Context, options metav1.ListOptions) (*v1.PodList, error) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
	return p.PodInterface.List(ctx, options)
}
