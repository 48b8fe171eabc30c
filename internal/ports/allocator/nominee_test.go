package allocator

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a nominee needs is compared with the real scheduler in test/kubectl.
func TestWhichNomineesCount(t *testing.T) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "pod"}, Spec: v1.PodSpec{Priority: new(int32(5))}}
	for name, c := range map[string]struct {
		change func(*v1.Pod)
		counts bool
	}{
		"equal priority":  {func(*v1.Pod) {}, true},
		"higher priority": {func(p *v1.Pod) { *p.Spec.Priority = 6 }, true},
		"lower priority":  {func(p *v1.Pod) { *p.Spec.Priority = 4 }, false},
		"the pod itself":  {func(p *v1.Pod) { p.UID = pod.UID }, false},
		"bound":           {func(p *v1.Pod) { p.Spec.NodeName = "n1" }, false},
		"without ports":   {func(p *v1.Pod) { p.Annotations = nil }, false},
	} {
		other, inProfile := pod.DeepCopy(), &Demand{}
		other.UID, other.Annotations = "other", map[string]string{"request.hostports.dev/a": "tcp"}
		c.change(other)
		got := NomineeDemand(pod, other, func(*v1.Pod) *Demand { return inProfile })
		if c.counts && got != inProfile || !c.counts && got != nil {
			t.Errorf("%s: got the demand %v, want it to count: %t", name, got, c.counts)
		}
	}
}
