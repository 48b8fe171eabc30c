package audit

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/controller/looptest"
	"hostports.dev/scheduler/internal/controller/view"
	"hostports.dev/scheduler/internal/ports/podports"
)

func assigned(name string, port int) *v1.Pod {
	return looptest.Bound(looptest.Pod(name, "tcp,count=2"), "n1", port)
}

func static(name string, port int32) *v1.Pod {
	pod := looptest.Pod(name, "")
	pod.Spec.NodeName, pod.Spec.Containers[0].Ports = "n1", []v1.ContainerPort{{ContainerPort: port, HostPort: port}}
	return pod
}

func with(pod *v1.Pod, key, value string) *v1.Pod {
	pod.Annotations[key] = value
	return pod
}

func TestFindings(t *testing.T) {
	for name, c := range map[string]struct {
		pods   []*v1.Pod
		metric string
		events []string
	}{
		"all is well": {[]*v1.Pod{assigned("a/one", 7000), assigned("a/two", 7002), static("a/three", 80)}, "hostports_clashes", nil},
		"a clash": {[]*v1.Pod{assigned("a/one", 7000), static("a/two", 7001)}, "hostports_clashes", []string{
			"HostPortClash Host port 7001/TCP on node n1 is also held by pod one.", "HostPortClash Host port 7001/TCP on node n1 is also held by pod two.",
		}},
		"clashes across namespaces": {[]*v1.Pod{assigned("a/secret", 7000), static("b/secret", 7000), static("c/secret", 7001)}, "hostports_clashes", []string{
			"7000/TCP on node n1 is also held by a pod in another namespace.", "7000/TCP on node n1 is also held by a pod in another namespace.",
			"7001/TCP on node n1 is also held by a pod in another namespace.",
		}},
		"a damaged record":  {[]*v1.Pod{with(assigned("a/one", 7000), podports.RecordKey, "{")}, "hostports_unreadable_records", []string{"HostPortRecordUnreadable"}},
		"no record":         {[]*v1.Pod{with(static("a/one", 80), podports.RequestPrefix+"p", "tcp")}, "hostports_unassigned_pods", []string{"HostPortsNotAssigned"}},
		"a changed address": {[]*v1.Pod{with(assigned("a/one", 7000), podports.AddressKey, "192.0.2.9")}, "hostports_stale_address_pods", []string{`HostPortAddressChanged The pod was told the address "192.0.2.9"`}},
		"a pod that waits":  {[]*v1.Pod{looptest.Pod("a/one", "tcp")}, "hostports_unassigned_pods", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := looptest.New(t, looptest.Node("n1"))
			a := newAuditor(r.Env)
			audit := func(want int) {
				t.Helper()
				_, err := a.reconcile(t.Context(), "n1")
				if got := r.Metric(c.metric); err != nil || got != float64(want) {
					t.Errorf("%s is %v, want %d; error: %v", c.metric, got, want, err)
				}
			}
			for _, pod := range c.pods {
				r.Must(r.Client.Create(t.Context(), view.ShrinkPod(pod)))
			}
			audit(len(c.events))
			audit(len(c.events)) // which must not tell the pods again
			if got := slices.Sorted(slices.Values(r.Events())); !slices.EqualFunc(got, c.events, strings.Contains) || strings.Contains(strings.Join(got, ""), "secret") {
				t.Errorf("got the events %q, want %q", got, c.events)
			}
			r.Must(r.Client.Delete(t.Context(), looptest.Node("n1")))
			audit(0)
		})
	}
}

func TestANodeWithFindingsIsAuditedUntilTheyEnd(t *testing.T) {
	first, second := assigned("a/one", 7000), static("a/two", 7000)
	r := looptest.New(t, looptest.Node("n1"), first, second)
	a := newAuditor(r.Env)
	for pod, audits := range []int{1, 0} {
		_, err := a.reconcile(t.Context(), "n1")
		r.Must(err)
		leaving, q := []*v1.Pod{second, first}[pod], looptest.NewQueue[string]()
		r.Must(r.Client.Delete(t.Context(), leaving))
		if a.podChanged(t.Context(), leaving, nil, q); len(q.Delays) != audits {
			t.Errorf("when %s goes, the audits are %v", leaving.Name, q.Delays)
		}
	}
}

func TestPodChanged(t *testing.T) {
	waiting, bound := looptest.Pod("a/one", "tcp,count=2"), assigned("a/one", 7000)
	misspelt := view.ShrinkPod(with(looptest.Pod("a/two", ""), "requests.hostports.dev/p", "tcp"))
	started := misspelt.DeepCopy()
	started.Status.Phase = v1.PodRunning
	for name, c := range map[string]struct {
		before, after  *v1.Pod
		audits, events int
	}{
		"created":                   {nil, waiting, 0, 0},
		"bound":                     {waiting, bound, 0, 0},
		"bound into a clash":        {nil, static("a/two", 8001), 1, 0},
		"its status changes":        {bound, bound, 0, 0},
		"its record changes":        {bound, with(bound.DeepCopy(), podports.RecordKey, "{"), 1, 0},
		"deleted":                   {bound, nil, 0, 0},
		"created with a mistake":    {nil, misspelt, 0, 1},
		"told only once":            {misspelt, misspelt, 0, 0},
		"first seen when it is old": {nil, started, 0, 0},
	} {
		r, q := looptest.New(t, looptest.Node("n1"), assigned("a/other", 8000)), looptest.NewQueue[string]()
		a := newAuditor(r.Env)
		_, err := a.reconcile(t.Context(), "n1")
		r.Must(err)
		a.podChanged(t.Context(), c.before, c.after, q)
		if events := r.Events(); len(events) != c.events || len(q.Delays) != c.audits || c.audits > 0 && q.Delays["n1"] != period {
			t.Errorf("%s: got the events %q and the audits %v", name, events, q.Delays)
		}
	}
}
