package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HostPortPoolSummaries names the resource.
var HostPortPoolSummaries = SchemeGroupVersion.WithResource("hostportpoolsummaries")

// HostPortPoolSummary says which HostPortPool has each port. The leading scheduler
// writes it for the admission policy on static ports, which would otherwise run once
// for every pool on every new pod. A cluster has one, named "cluster". Do not edit it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:validation:XValidation:rule=`self.metadata.name == 'cluster'`,message="the only summary is named cluster, and the scheduler writes it"
type HostPortPoolSummary struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Pools maps a letter to the name of each pool that serves.
	// +mapType=atomic
	// +optional
	Pools map[string]string `json:"pools,omitempty"`
	// Pages has one character for each port from 0 to 65535, 256 to a page:
	// the letter of the port's pool, or a dot if it is in none.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=256
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=256
	// +kubebuilder:validation:items:MaxLength=256
	Pages []string `json:"pages"`
}
