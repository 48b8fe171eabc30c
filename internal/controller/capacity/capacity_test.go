package capacity

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/resources"
)

func TestOnlyPodsThatThePolicyMayHaveCountedAreAwaited(t *testing.T) {
	c := &Controller{Options: Options{Enabled: true}, started: time.Now(), awaited: map[v1.ResourceName]int{}}
	for name, age := range map[v1.ResourceName]time.Duration{"earlier": -time.Hour, "during": policyLag / 2, "later": 2 * policyLag} {
		c.podChanged(nil, &view.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(c.started.Add(age))}, Counted: resources.Counts{name: 1}})
	}
	if len(c.awaited) != 2 || c.awaited["later"] != 0 {
		t.Errorf("%v are awaited", c.awaited)
	}
}
