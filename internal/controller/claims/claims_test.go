package claims

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const keep = "tcp,keep"

func TestAClaimEndsWhenItsTimeIsUp(t *testing.T) {
	r := newRig(t)
	r.stop(r.start(bound("a", keep)))
	claim, wait := r.sync("a")
	if claim == nil || claim.Terms != terms || claim.AwaySince.IsZero() || wait < terms.TTL || wait > terms.TTL+time.Second {
		t.Fatalf("the claim is %+v, and is looked at again in %s", claim, wait)
	}
	r.Clock.Step(wait - 1)
	if claim, _ = r.sync("a"); claim == nil {
		t.Fatal("the claim has ended early")
	}
	r.Clock.Step(1)
	if claim, _ = r.sync("a"); claim != nil {
		t.Fatal("the claim has not ended")
	}
	if r.sync("a"); len(r.keeper.memory.notes) > 0 {
		t.Errorf("the keeper still remembers %v", r.keeper.memory.notes)
	}
}

func TestWhoComesBack(t *testing.T) {
	const ended, away, inUse = "ended", "away", "in use"
	state := func(c *claims.Claim) string {
		if c == nil {
			return ended
		}
		return map[bool]string{true: inUse, false: away}[c.AwaySince.IsZero()]
	}
	withRecord := func(record string) *v1.Pod {
		pod := bound("a", keep)
		pod.Annotations[podports.RecordKey] = record
		return pod
	}
	for name, test := range map[string]struct {
		pod           *v1.Pod
		atOnce, later string
	}{
		"the same pod":           {bound("a", keep), inUse, inUse},
		"a pod that waits":       {waiting("a", keep), inUse, inUse},
		"one that asks for less": {waiting("a", "tcp"), away, ended},
		"one without keep":       {bound("a", "tcp"), ended, ended},
		"one without requests":   {bound("a", ""), ended, ended},
		"a damaged record":       {withRecord("{"), inUse, inUse},
		"a newer record":         {withRecord(`{"version":2}`), inUse, inUse},
	} {
		r := newRig(t)
		r.stop(r.start(bound("a", keep)))
		r.add(test.pod)
		atOnce, _ := r.sync("a")
		r.Clock.Step(2 * terms.TTL)
		if later, _ := r.sync("a"); state(atOnce) != test.atOnce || state(later) != test.later {
			t.Errorf("%s: the claim is %s and later %s, want %s and %s", name, state(atOnce), state(later), test.atOnce, test.later)
		}
	}
}

func TestAVisitBetweenTwoReconcilesRestartsTheClock(t *testing.T) {
	r := newRig(t)
	r.stop(r.start(bound("a", keep)))
	r.Clock.Step(terms.TTL - time.Minute)
	r.delete(r.add(bound("a", keep)))
	left := r.Clock.Now()
	r.Clock.Step(terms.TTL - time.Minute)
	if claim, _ := r.sync("a"); claim == nil || !claim.AwaySince.Equal(left.Truncate(time.Second)) {
		t.Errorf("the claim is %+v, want it away since %s", claim, left)
	}
}

func TestAClaimFromTheScheduler(t *testing.T) {
	r := newRig(t)
	pod, object := bound("a", keep), &v1alpha1.HostPortClaim{}
	claims.For(pod, claims.DefaultTerms).WriteTo(object)
	r.Must(r.Client.Create(t.Context(), object))
	r.add(bound("a", "tcp")) // the cache still shows the pod's predecessor
	r.keeper.Live = fake.NewClientBuilder().WithObjects(pod).Build()
	if claim, _ := r.sync("a"); claim == nil || claim.Terms != terms || !claim.AwaySince.IsZero() {
		t.Errorf("the claim is %+v, want it in use with the controller's terms", claim)
	}
}

func TestADeletedClaimReturnsUnlessItsPodIsTerminating(t *testing.T) {
	for _, terminating := range []bool{false, true} {
		r := newRig(t)
		pod := bound("a", keep)
		pod.Finalizers = []string{"example.com/slow"}
		r.start(pod)
		r.sync("a") // as the event of the new claim makes it do
		if terminating {
			r.Must(r.Client.Delete(t.Context(), pod))
		}
		r.Must(r.Client.DeleteAllOf(t.Context(), &v1alpha1.HostPortClaim{}, client.InNamespace(namespace)))
		if claim, _ := r.sync("a"); (claim == nil) != terminating {
			t.Errorf("terminating=%t: the claim is %+v", terminating, claim)
		}
	}
}
