// Package binding owns the write that commits a pod's node and ports, and the
// question that follows any error from it: did it commit after all?
//
// No status code answers that. A reply can be lost after the commit, an etcd
// timeout comes back as 409, and a request that timed out can commit later. What
// does answer it is the pod's resourceVersion: every Binding names one, and can
// commit only while the pod is still at it.
package binding

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// LeaderPrefix and the lease holder's identity make a Binding's fieldManager.
// An admission policy can read that option, and it is not stored on the pod.
const LeaderPrefix = "hostports-leader:"

// Binding is one pod's placement, ready to be committed.
type Binding struct {
	Pods corev1.PodInterface
	// Pod is the version of the pod that the placement was made for.
	Pod         *v1.Pod
	Node        string
	Annotations map[string]string
	// Leader returns this process's identity as the lease holder, or an error if
	// it may no longer be. It is nil without leader election.
	Leader func() (string, error)
}

// options must be taken after reading the resourceVersion that they go with. A
// successor moves every version that it finds, so a version that was read while
// the lease was held cannot commit behind its back, however late it is sent.
func (b *Binding) options() (metav1.CreateOptions, error) {
	if b.Leader == nil {
		return metav1.CreateOptions{}, nil
	}
	identity, err := b.Leader()
	return metav1.CreateOptions{FieldManager: LeaderPrefix + identity}, err
}

func (b *Binding) post(ctx context.Context, resourceVersion string, options metav1.CreateOptions) error {
	return b.Pods.Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: b.Pod.Namespace, Name: b.Pod.Name, UID: b.Pod.UID,
			ResourceVersion: resourceVersion, Annotations: b.Annotations,
		},
		// Without the kind, the API server does not copy the node's topology labels.
		Target: v1.ObjectReference{Kind: "Node", Name: b.Node},
	}, options)
}
