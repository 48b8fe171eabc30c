package claims

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStandingOf(t *testing.T) {
	const request = "tcp+udp,count=2,keep"
	c := For(bound(t, request), terms)
	for name, test := range map[string]struct {
		pod  *v1.Pod
		want Standing
	}{
		"no pod":                       {nil, Away},
		"bound":                        {bound(t, request), InUse},
		"terminating":                  {with(bound(t, request), func(p *v1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: noon} }), InUse},
		"finished":                     {with(bound(t, request), func(p *v1.Pod) { p.Status.Phase = v1.PodFailed }), Away},
		"waits":                        {waiting(request), InUse},
		"waits for more":               {waiting("tcp+udp,count=3,keep", "tcp"), InUse},
		"waits for fewer ports":        {waiting("tcp+udp,keep"), Away},
		"waits for fewer protocols":    {waiting("tcp,count=2,keep"), Away},
		"waits for another pool":       {waiting(request + ",pool=other"), Away},
		"waits without keep":           {waiting("tcp+udp,count=2"), Away},
		"waits with a bad request":     {waiting("nonsense,keep"), Away},
		"bound without keep":           {bound(t, "tcp"), Abandoned},
		"bound without requests":       {bound(t), Abandoned},
		"bound with a copied record":   {with(bound(t, request), func(p *v1.Pod) { p.UID = "other" }), Abandoned},
		"bound with a damaged record":  {withRecord(bound(t, request), "{"), InUse},
		"bound with a newer record":    {withRecord(bound(t, request), `{"version":2}`), InUse},
		"bound, and keeps other ports": {bound(t, "udp,keep"), InUse},
	} {
		if got := c.StandingOf(test.pod); got != test.want {
			t.Errorf("%s: got standing %d, want %d", name, got, test.want)
		}
	}
}

func TestInForce(t *testing.T) {
	var unknown time.Time
	at := func(seconds float64) time.Time { return noon.Add(time.Duration(seconds * float64(time.Second))) }
	for name, test := range map[string]struct {
		pod                      *v1.Pod
		awaySince, lastSeen, now time.Time
		want                     bool
	}{
		"nobody saw the pod go":                  {nil, unknown, unknown, at(1e6), true},
		"the stored time was rounded down":       {nil, noon, unknown, at(12.9), true},
		"the stored time has run out":            {nil, noon, unknown, at(13), false},
		"only the caller saw it go":              {nil, unknown, noon, at(11.9), true},
		"the caller's time has run out":          {nil, unknown, noon, at(12), false},
		"it came back briefly, and left again":   {nil, noon, at(9), at(20.9), true},
		"the second absence has run out":         {nil, noon, at(9), at(21), false},
		"the caller remembers an older absence":  {nil, at(100), noon, at(112), true},
		"the pod waits for longer than the time": {waiting("tcp,keep"), noon, noon, at(1e6), true},
		"the pod has given the ports up":         {bound(t), unknown, unknown, noon, false},
	} {
		c := For(bound(t, "tcp,keep"), terms)
		c.AwaySince = test.awaySince
		if got := c.InForce(test.pod, test.lastSeen, test.now); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
