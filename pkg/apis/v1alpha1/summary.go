package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HostPortPoolSummaries names the resource.
var HostPortPoolSummaries = SchemeGroupVersion.WithResource("hostportpoolsummaries")

// HostPortPoolSummary says which pool has each port. The controller writes it for the admission
// policy that refuses static ports inside a pool, which would otherwise run once for every
// pool on every new pod. A cluster has at most one, named "cluster". Do not edit it.
//
// It is two short strings, because the API server takes it through JSON for every new pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:validation:XValidation:rule=`self.metadata.name == 'cluster'`,message="the only summary is named cluster, and the controller writes it"
type HostPortPoolSummary struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Pools lists the pools that serve, as in "media=10000-10009,16000 tools=9000".
	// +optional
	Pools string `json:"pools,omitempty"`
	// Bitmap has a bit for each port from 0 to 65535, set if the port is in one of them. It is 256 pages
	// with commas between. A page is 64 hexadecimal digits, or "-" if they are all 0, or "+" if they are all f.
	// +kubebuilder:validation:Pattern=`^(([-+]|[0-9a-f]{64}),)+([-+]|[0-9a-f]{64})$`
	Bitmap string `json:"bitmap"`
}
