// Package v1alpha1 owns the resources of the hostports.dev API group.
//
// +groupName=hostports.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SchemeGroupVersion is this package's API group and version.
var SchemeGroupVersion = schema.GroupVersion{Group: "hostports.dev", Version: "v1alpha1"}

// HostPortPools names the resource.
var HostPortPools = SchemeGroupVersion.WithResource("hostportpools")

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &HostPortPool{}, &HostPortPoolList{}, &HostPortPoolSummary{}, &HostPortClaim{}, &HostPortClaimList{}, &HostPortLeader{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}

// ConditionReady says whether the scheduler assigns ports from a pool.
const ConditionReady = "Ready"

// Reasons of the Ready condition.
const (
	ReasonServing  = "Serving"
	ReasonInvalid  = "Invalid"
	ReasonOverlaps = "Overlaps"
)

// HostPortPool is a named set of host ports from which pods request numbers.
// Every node that the pool selects has the whole set to itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=hpp
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[-a-z0-9]{1,63}$')`,message="a pool's name is a DNS label: use up to 63 lower-case letters, digits and inner hyphens"
// +kubebuilder:printcolumn:name="Ports",type=string,JSONPath=`.spec.ports`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Used",type=integer,JSONPath=`.status.used`
// +kubebuilder:printcolumn:name="Free",type=integer,JSONPath=`.status.free`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HostPortPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PoolSpec `json:"spec"`
	// +optional
	Status PoolStatus `json:"status,omitzero"`
}

// PoolSpec defines a pool, in a HostPortPool and in the scheduler's configuration alike.
type PoolSpec struct {
	// Ports lists ports and ranges with commas between, such as "10000-14999,16000".
	// They serve every protocol.
	// +kubebuilder:validation:MaxLength=16384
	// +kubebuilder:validation:XValidation:rule=`size(bytes(self)) <= 16384`,message="the limit is 16384 bytes"
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*(-[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*)?(,[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*(-[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*)?)*,?[\s\v\x85\pZ]*$')`,message="write N or N-M with commas between, such as 10000-14999,16000"
	// +kubebuilder:validation:XValidation:rule=`self.findAll('[0-9]+').all(n, double(n) >= 1.0 && double(n) <= 65535.0)`,message="ports run from 1 to 65535"
	// +kubebuilder:validation:XValidation:rule=`[self.findAll('[0-9]+|-')].all(words, words.all(i, word, word != '-' || i == 0 || i == size(words) - 1 || words[i-1] == '-' || words[i+1] == '-' || double(words[i-1]) <= double(words[i+1])))`,message="a range is reversed: write its lower port first"
	Ports string `json:"ports"`
	// NodeSelector limits the pool to matching nodes. The default is all nodes.
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])`,message="use the operator In or NotIn with values, or Exists or DoesNotExist without"
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// NamespaceSelector limits the pool to pods in matching namespaces. The default is all namespaces.
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])`,message="use the operator In or NotIn with values, or Exists or DoesNotExist without"
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// PoolStatus is the pool's use, as the controller last saw it.
type PoolStatus struct {
	// Nodes is the number of nodes that offer the pool.
	// +optional
	Nodes int32 `json:"nodes"`
	// Used is the number of ports that pods hold or claims keep in any protocol, summed over those nodes.
	// +optional
	Used int64 `json:"used"`
	// Free is the number of ports that are free in every protocol, summed over those nodes.
	// +optional
	Free int64 `json:"free"`
	// Conditions has one entry, Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// HostPortPoolList is a list of pools.
//
// +kubebuilder:object:root=true
type HostPortPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HostPortPool `json:"items"`
}
