// Package binding binds a pod to a node together with its ports. If the request
// fails, it finds out whether the bind took effect anyway, so that the scheduler
// never gives away ports that a pod holds.
//
// No status code tells that. A reply can be lost after the write, an etcd timeout
// comes back as 409, and a request that timed out can still be applied later. The
// pod's resourceVersion does tell it: every Binding names one, and the API server
// applies the Binding only while the pod is still at that version.
package binding

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// LeaderPrefix starts a Binding's fieldManager, and the lease holder's identity follows.
// That option is used because an admission policy can read it, and it is not stored on the pod.
const LeaderPrefix = "hostports-leader:"

// Binding is one pod's placement, ready to be committed.
type Binding struct {
	Pods corev1.PodInterface
	// Pod is the version of the pod that the placement was made for.
	Pod         *v1.Pod
	Node        string
	Annotations map[string]string
	// Leader returns this process's identity as the lease holder, or an error if
	// it may have lost the lease. It is nil without leader election.
	Leader func() (string, error)
	// Cache is the scheduler's pod informer, which may have a newer version than Pod. It is optional.
	Cache listers.PodLister
	// Dispatcher is the scheduler's queue of API calls. It is nil unless the
	// feature SchedulerAsyncAPICalls is on.
	Dispatcher fwk.APIDispatcher
}

// options checks the lease, and returns the options for one request.
//
// Call it after reading the resourceVersion that the request will name. A new leader
// changes the version of every unbound pod. A version that was read while we held the
// lease is therefore out of date after a takeover, however late the request arrives.
func (b *Binding) options() (metav1.CreateOptions, error) {
	if b.Leader == nil {
		return metav1.CreateOptions{}, nil
	}
	identity, err := b.Leader()
	return metav1.CreateOptions{FieldManager: LeaderPrefix + identity}, err
}

func (b *Binding) object(resourceVersion string) *v1.Binding {
	return &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: b.Pod.Namespace, Name: b.Pod.Name, UID: b.Pod.UID,
			ResourceVersion: resourceVersion, Annotations: b.Annotations,
		},
		// Without the kind, the API server does not copy the node's topology labels.
		Target: v1.ObjectReference{Kind: "Node", Name: b.Node},
	}
}
