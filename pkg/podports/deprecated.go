package podports

import v1 "k8s.io/api/core/v1"

// Inspect returns every port that a bound pod holds, and the error of RecordOf.
//
// Deprecated: Use Static, RecordOf and Salvage.
func Inspect(pod *v1.Pod) ([]Holding, error) {
	record, err := RecordOf(pod)
	if err != nil {
		return append(Static(pod), Salvage(pod)...), err
	}
	return append(Static(pod), ToHoldings(record.Ports)...), nil
}

// Held is Inspect without the error.
//
// Deprecated: Use Static, RecordOf and Salvage.
func Held(pod *v1.Pod) []Holding {
	held, _ := Inspect(pod)
	return held
}

// Dynamic is Held without the static ports.
//
// Deprecated: Use RecordOf and Salvage.
func Dynamic(pod *v1.Pod) []Holding {
	return Held(&v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: v1.PodSpec{NodeName: pod.Spec.NodeName}})
}

// Holdings converts assigned ports to holdings.
//
// Deprecated: Use ToHoldings.
func Holdings(ports []Assigned) []Holding { return ToHoldings(ports) }

// RawRecord returns the pod's record as text.
//
// Deprecated: Read the annotation RecordKey.
func RawRecord(pod *v1.Pod) string { return pod.Annotations[RecordKey] }
