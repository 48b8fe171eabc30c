package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HostPortLeaders names the resource.
var HostPortLeaders = SchemeGroupVersion.WithResource("hostportleaders")

// HostPortLeader repeats the holder of the scheduler's Lease, under that Lease's namespace and name, for the
// admission policy that refuses a former leader's binds. The leading scheduler writes it. Do not edit it.
//
// The policy cannot read the Lease itself: once the last policy that reads a built-in
// kind is deleted, an API server stops updating its copy of that kind until it restarts.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Holder",type=string,JSONPath=`.holder`
type HostPortLeader struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Holder is the identity of the scheduler process that leads.
	Holder string `json:"holder"`
}
