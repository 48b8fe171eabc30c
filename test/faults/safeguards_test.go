package faults

import (
	"context"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/faults/checker"
	"hostports.dev/scheduler/test/testenv"
)

// testSafeguards plays each scene with the scheduler, and again with the safeguard taken out. No controller runs.
func testSafeguards(t *testing.T, c *testenv.Cluster, scheduler controlplane.Command) {
	installCRD(t, c, v1alpha1.HostPortClaims)
	for name, safeguard := range map[string]struct {
		play    func(*scene, controlplane.Command)
		without mutation
		breaks  checker.Rule
	}{
		"stale endpoint":    {(*scene).finishWithAnEndpoint, noClearing, checker.Misled},
		"another scheduler": {(*scene).raceTheStockScheduler, noAvoiding, checker.Met},
		"unwritten claim":   {(*scene).leaveWithoutAClaim, noExpecting, checker.GivenAway},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c)
			safeguard.play(s, scheduler)
			s.history.wantClean(t)
		})
		t.Run(name+"/without the safeguard", func(t *testing.T) {
			s := newScene(t, c)
			safeguard.play(s, mutant(t, safeguard.without))
			s.history.wantBroken(t, safeguard.breaks)
		})
	}
}

// finishWithAnEndpoint has b take the port of a, which has finished and is not deleted, so that its slice stays.
func (s *scene) finishWithAnEndpoint(program controlplane.Command) {
	r := s.replica(program, longLease)
	r.start()
	a := s.cluster.Bound(s.t, s.createA())
	r.signal(syscall.SIGTERM) // the checker counts only on a later leader to know of the slice
	r.awaitExit()
	slices := s.cluster.Client.DiscoveryV1().EndpointSlices(namespace)
	_, err := slices.Create(s.t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: a.Name, Labels: map[string]string{discoveryv1.LabelManagedBy: sliceManager}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}, NodeName: new("only"), TargetRef: &v1.ObjectReference{Name: a.Name, UID: a.UID}}},
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(7000)), Protocol: new(v1.ProtocolUDP)}},
	}, metav1.CreateOptions{})
	testenv.Must(s.t, err)
	s.t.Cleanup(func() {
		testenv.Must(s.t, slices.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	r.start()
	b := s.cluster.Pending(s.t, s.createB(), "enough free ports")
	a.Status.Phase = v1.PodSucceeded
	_, err = s.cluster.Client.CoreV1().Pods(namespace).UpdateStatus(s.t.Context(), a, metav1.UpdateOptions{})
	testenv.Must(s.t, err)
	s.cluster.Bound(s.t, b)
}

// raceTheStockScheduler has b arrive after admission has let a in, and before the stock scheduler has bound it.
func (s *scene) raceTheStockScheduler(program controlplane.Command) {
	a := s.cluster.Create(s.t, gated(testenv.WithHostPort(testenv.Pod(namespace, "a"), "", 7000, v1.ProtocolUDP), stockName))
	runStockScheduler(s.t, s.cluster)
	s.replica(program, longLease).start()
	s.awaitVerdict(s.createB(), "enough free ports")
	testenv.Must(s.t, ungate(s.t.Context(), s.cluster.Client.CoreV1().Pods(namespace), a.Name))
	s.cluster.Bound(s.t, a)
}

// leaveWithoutAClaim deletes a running pod with keep while b waits for its port.
func (s *scene) leaveWithoutAClaim(program controlplane.Command) {
	s.t.Cleanup(func() {
		testenv.Must(s.t, apiOf(s.t, s.cluster).Claims(namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	s.replica(program, longLease).start()
	a := s.cluster.Bound(s.t, s.cluster.Create(s.t, testenv.Pod(namespace, "a", "game: udp,keep")))
	s.cluster.Report(s.t, a, v1.ConditionTrue)
	b := s.cluster.Pending(s.t, s.createB(), "enough free ports")
	s.cluster.Delete(s.t, a)
	s.awaitVerdict(b, "HostPortClaim")
}

// awaitVerdict returns once the pod is bound, or has been refused for the reason.
func (s *scene) awaitVerdict(pod *v1.Pod, reason string) {
	s.t.Helper()
	s.cluster.Await(s.t, pod, func(live *v1.Pod) error {
		why := testenv.WhyPending(live)
		return unless(live.Spec.NodeName != "" || strings.Contains(why, reason), "pod %s waits with %q", live.Name, why)
	})
}
