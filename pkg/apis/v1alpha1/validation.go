package v1alpha1

import (
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"hostports.dev/scheduler/internal/ports/portset"
)

// ValidateName checks a pool's name.
func ValidateName(name string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, message := range validation.IsDNS1123Label(name) {
		errs = append(errs, field.Invalid(path, name, message))
	}
	return errs
}

// Validate checks the spec alone, and against the cluster's NodePort range.
func (s *PoolSpec) Validate(nodePorts portset.Set, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	ports, err := portset.Parse(s.Ports)
	switch shared := ports.Intersect(nodePorts); {
	case err != nil:
		errs = append(errs, field.Invalid(path.Child("ports"), field.OmitValueType{}, err.Error()))
	case ports.IsEmpty():
		errs = append(errs, field.Required(path.Child("ports"), `list ports and ranges, such as "20000-29999"`))
	case !shared.IsEmpty():
		errs = append(errs, field.Invalid(path.Child("ports"), s.Ports, "overlaps nodePortRange at "+shared.String()+", where a NodePort Service would take the traffic"))
	}
	var options metav1validation.LabelSelectorValidationOptions
	errs = append(errs, metav1validation.ValidateLabelSelector(s.NodeSelector, options, path.Child("nodeSelector"))...)
	return append(errs, metav1validation.ValidateLabelSelector(s.NamespaceSelector, options, path.Child("namespaceSelector"))...)
}
