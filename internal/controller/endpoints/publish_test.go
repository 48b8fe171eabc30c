package endpoints

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hostports.dev/scheduler/internal/ports/services"
)

func TestWhatIsPublished(t *testing.T) {
	declared := v1.ContainerPort{Name: "game", ContainerPort: 7, Protocol: v1.ProtocolUDP}
	ordinary, external, host := testService(t, selects+gamePort), testService(t, gamePort, "app=a"), testPod(t, "udp,count=100", true)
	for name, test := range map[string]struct {
		objects []client.Object
		want    string
	}{
		"the assigned number":            {[]client.Object{ordinary, host}, "10.0.0.1:20000"},
		"the container port":             {[]client.Object{ordinary, testPod(t, "7777/udp", false)}, "10.0.0.1:7777"},
		"the node's address":             {[]client.Object{external, testPod(t, "7777/udp", false)}, "203.0.113.1:20000"},
		"a name that Kubernetes finds":   {[]client.Object{ordinary, testPod(t, "game/udp", false, declared)}, ""},
		"another protocol":               {[]client.Object{ordinary, testPod(t, "tcp", true)}, ""},
		"another selector":               {[]client.Object{testService(t, gamePort, "app=b"), host}, ""},
		"a contested port":               {[]client.Object{ordinary, host, staticPod("n1", 20000, v1.ProtocolUDP)}, ""},
		"a clash elsewhere in the block": {[]client.Object{ordinary, host, staticPod("n1", 20001, v1.ProtocolUDP)}, "10.0.0.1:20000"},
		"the number on another node":     {[]client.Object{ordinary, host, staticPod("n2", 20000, v1.ProtocolUDP)}, "10.0.0.1:20000"},
		"the number in another protocol": {[]client.Object{ordinary, host, staticPod("n1", 20000, v1.ProtocolTCP)}, "10.0.0.1:20000"},
	} {
		if got := strings.Join(describe(newRig(t, test.objects...).publish()), ","); got != test.want {
			t.Errorf("%s: published %q, want %q", name, got, test.want)
		}
	}
}

func TestWithdrawalsAreToldFromOtherChanges(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*rig, *v1.Service, *v1.Pod)
		urgent bool
		want   string
	}{
		"nothing":            {func(*rig, *v1.Service, *v1.Pod) {}, false, "10.0.0.1:20000"},
		"a Service's label":  {func(r *rig, s *v1.Service, _ *v1.Pod) { r.replace(withLabels(s, 2)) }, false, "10.0.0.1:20000"},
		"the Service's gone": {func(r *rig, s *v1.Service, _ *v1.Pod) { must(t, r.Client.Delete(t.Context(), s)) }, true, ""},
		"the pod's gone":     {func(r *rig, _ *v1.Service, p *v1.Pod) { must(t, r.Client.Delete(t.Context(), p)) }, true, ""},
		"the pod's labels":   {func(r *rig, _ *v1.Service, p *v1.Pod) { p.Labels = nil; r.replace(p) }, true, ""},
		"the pod's unready":  {func(r *rig, _ *v1.Service, p *v1.Pod) { p.Status.Conditions = nil; r.replace(p) }, true, "10.0.0.1:20000 unready"},
		"the pod's address":  {func(r *rig, _ *v1.Service, p *v1.Pod) { p.Status.PodIPs[0].IP = "10.0.0.2"; r.replace(p) }, true, "10.0.0.2:20000"},
		"a rival": {func(r *rig, _ *v1.Service, _ *v1.Pod) {
			rival := staticPod("n1", 20000, v1.ProtocolUDP)
			must(t, r.Client.Create(t.Context(), rival))
			if got := r.rivals(t.Context(), nil, rival); len(got) != 1 || got[0].Name != "p" {
				t.Errorf("the rival's arrival concerns %v, want the pod p", got)
			}
		}, true, ""},
	} {
		s, pod := testService(t, selects+gamePort), testPod(t, "udp", true)
		r := newRig(t, s, pod)
		r.publish()
		test.change(r, s, pod)
		urgent := r.withdraws(t.Context(), theMember)
		if got := strings.Join(describe(r.publish()), ","); got != test.want || urgent != test.urgent {
			t.Errorf("%s: published %q with urgent=%t, want %q and %t", name, got, urgent, test.want, test.urgent)
		}
	}
}

func TestASliceOwnedByItsServiceIsTakenOverInPlace(t *testing.T) {
	r := newRig(t, testService(t, selects+gamePort), testPod(t, "udp", true))
	old := r.publish()[0]
	old.UID, old.OwnerReferences = "kept", []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: "s", UID: "s-uid"}}
	r.replace(&old)
	got := r.publish()[0]
	if got.Name != "s-hostports-34ef128ea7d14c07" || got.UID != "kept" || len(got.OwnerReferences) != 1 || got.OwnerReferences[0].UID != "p-uid" {
		t.Errorf("the slice is %+v, want the same one with the pod as its only owner", got.ObjectMeta)
	}
	if again := r.publish()[0]; again.ResourceVersion != got.ResourceVersion {
		t.Error("a slice that was up to date was written")
	}
}

func TestAPodsSuccessorGetsANewSlice(t *testing.T) {
	r := newRig(t, testService(t, selects+gamePort), testPod(t, "udp", true))
	old := r.publish()[0]
	old.UID, old.Endpoints[0].TargetRef.UID = "old", "predecessor"
	r.replace(&old)
	if got := r.publish(); len(got) != 1 || got[0].UID == "old" || services.Target(&got[0]).UID != "p-uid" {
		t.Errorf("the slices are %+v", got)
	}
}

func TestAStaleCacheCreatesNoSlice(t *testing.T) {
	for name, change := range map[string]func(*v1.Pod){
		"gone":     func(p *v1.Pod) { p.Name = "other" },
		"replaced": func(p *v1.Pod) { p.UID = "other" },
		"finished": func(p *v1.Pod) { p.Status.Phase = v1.PodSucceeded },
		"deleted in the foreground": func(p *v1.Pod) {
			p.DeletionTimestamp, p.Finalizers = &metav1.Time{Time: time.Now()}, []string{metav1.FinalizerDeleteDependents}
		},
	} {
		r, live := newRig(t, testService(t, selects+gamePort), testPod(t, "udp", true)), testPod(t, "udp", true)
		change(live)
		r.Live = fake.NewClientBuilder().WithObjects(live).Build()
		if got := r.publish(); len(got) > 0 {
			t.Errorf("a pod that is %s was published as %q", name, describe(got))
		}
	}
}

func TestTheLimitOnLabels(t *testing.T) {
	for count, want := range map[int]int{maxLabels: maxLabels + 2, maxLabels + 1: 3} {
		labels := newRig(t, withLabels(testService(t, selects+gamePort), count), testPod(t, "udp", true)).publish()[0].Labels
		if len(labels) != want || labels[proxyNameLabel] != "other" {
			t.Errorf("of %d labels, the slice has %v; want %d, the proxy's name among them", count, labels, want)
		}
	}
}
