package webhook

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func TestClaimTakesItsPortFromOtherPodsOnly(t *testing.T) {
	kept, object := claims.For(looptest.Bound(looptest.Pod("db-0", "tcp,keep"), "n1", 7000), claims.DefaultTerms), &v1alpha1.HostPortClaim{}
	kept.WriteTo(object)
	f := facts{Env: looptest.New(t, object).Env}
	for pod, want := range map[types.NamespacedName]int{kept.NamespacedName: 0, {Namespace: "other", Name: kept.Name}: 1} {
		if taken, err := f.taken(t.Context(), pod, podports.ToHoldings(kept.Ports)); len(taken) != want || err != nil {
			t.Errorf("for %s, got %v and %v, want %d node(s)", pod, taken, err, want)
		}
	}
}
