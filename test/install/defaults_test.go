package install

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func fromAnnotation(name, key string) v1.EnvVar {
	return v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + key + "']"}}}
}

func TestOneAnnotationIsEnough(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	own := []v1.EnvVar{{Name: "LISTEN", Value: ":$(HOSTPORT_RTP)"}, {Name: "HOSTPORT_MY_GAME", Value: "mine"}}
	pod := testenv.Pod(namespace, "p", "rtp: udp, Count = 1", "my-game: udp,pool=count")
	pod.Spec.SchedulerName = ""
	pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "second", Image: "i", Env: own})
	pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: "i"}}
	got, err := u.try(t, pod)
	testenv.Must(t, err)

	all := []v1.EnvVar{
		fromAnnotation("HOSTPORT_MY_GAME", podports.PortPrefix+"my-game"),
		fromAnnotation("HOSTPORT_RTP", podports.PortPrefix+"rtp"),
		fromAnnotation("HOSTPORT_LAST_RTP", podports.LastPortPrefix+"rtp"),
		fromAnnotation("HOSTPORT_ADDRESS", podports.AddressKey),
		fromAnnotation("HOSTPORT_ADDRESS_IPV4", podports.AddressIPv4Key),
		fromAnnotation("HOSTPORT_ADDRESS_IPV6", podports.AddressIPv6Key),
	}
	want := [][]v1.EnvVar{all, all, slices.Concat(all[1:], own)}
	if diff := cmp.Diff(want, [][]v1.EnvVar{got.Spec.InitContainers[0].Env, got.Spec.Containers[0].Env, got.Spec.Containers[1].Env}); diff != "" {
		t.Errorf("variables (-want +got):\n%s", diff)
	}
	if got.Spec.SchedulerName != testenv.SchedulerName {
		t.Errorf("schedulerName is %q", got.Spec.SchedulerName)
	}

	again, err := u.try(t, changed(pod, func(s *v1.PodSpec) { *s = got.Spec }))
	testenv.Must(t, err)
	if diff := cmp.Diff(got.Spec, again.Spec); diff != "" {
		t.Errorf("a copy of the pod was changed again:\n%s", diff)
	}
}

func TestReadinessGateIsForThePodNetwork(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	type gates = []v1.PodReadinessGate
	ours, other := v1.PodReadinessGate{ConditionType: podports.ForwardedGate}, v1.PodReadinessGate{ConditionType: "example.com/other"}
	for name, tc := range map[string]struct {
		hostNetwork bool
		given, want gates
	}{
		"hostNetwork":    {hostNetwork: true},
		"pod network":    {want: gates{ours}},
		"beside another": {given: gates{other}, want: gates{other, ours}},
		"already there":  {given: gates{ours}, want: gates{ours}},
	} {
		pod := testenv.Pod(namespace, "p", "game: udp")
		pod.Spec.HostNetwork, pod.Spec.ReadinessGates = tc.hostNetwork, tc.given
		got, err := u.try(t, pod)
		testenv.Must(t, err)
		if !slices.Equal(got.Spec.ReadinessGates, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got.Spec.ReadinessGates, tc.want)
		}
	}
}

func TestALargePodIsWithinTheCostLimit(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	pod := testenv.Pod(namespace, "p", manyRequests(podports.MaxRequests, longestValue)...)
	own := make([]v1.EnvVar, 200)
	for i := range own {
		own[i].Name = fmt.Sprint("V", i)
	}
	for i := range 10 {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: fmt.Sprint("c", i), Image: "i", Env: own})
	}
	got, err := u.try(t, pod)
	testenv.Must(t, err)
	if got, want := len(got.Spec.Containers[10].Env), len(own)+2*podports.MaxRequests+3; got != want {
		t.Errorf("%d variables, want %d", got, want)
	}
}

// The two lists of containers share one mutation, and so one cost limit. Release 0.1.0, where each
// had its own, admits these pods, and refuses each with one more container in both lists.
func TestLargestPodsOfEarlierReleasesAreAdmitted(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	for _, size := range []podSize{{64, 37, 0}, {64, 37, 1}, {64, 18, 200}, {8, 259, 1}} {
		if _, err := u.try(t, size.pod(namespace)); err != nil {
			t.Errorf("%+v: %v", size, err)
		}
	}
}

// podSize has as many init containers as containers, each with variables of its own.
type podSize struct{ requests, containers, variables int }

func (s podSize) pod(namespace string) *v1.Pod {
	pod := testenv.Pod(namespace, "p", manyRequests(s.requests, longestValue)...)
	var own []v1.EnvVar
	for i := range s.variables {
		own = append(own, v1.EnvVar{Name: fmt.Sprint("V", i)})
	}
	pod.Spec.Containers = nil
	for i := range s.containers {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: fmt.Sprint("c", i), Image: "i", Env: own})
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, v1.Container{Name: fmt.Sprint("i", i), Image: "i", Env: own})
	}
	return pod
}

func TestLimitOnVariables(t *testing.T) {
	needMutatingPolicies(t)
	u, namespace := tenant(t)
	for size, want := range map[podSize]string{{64, 20, 300}: "", {64, 38, 1}: "", {64, 39, 0}: "may get 5,000", {1, 1000, 0}: "", {1, 1001, 0}: "may get 5,000", {1, 2, 25001}: "50,000 of their own"} {
		if _, err := u.try(t, size.pod(namespace)); refusal(err, want) != nil {
			t.Errorf("%+v: %.600v", size, refusal(err, want))
		}
	}
	testenv.Must(t, refusal(u.tryWorkloads(t, podSize{64, 39, 0}.pod(namespace))["Deployment"], "may get 5,000"))
}
