package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// urgent gives the pod a high priority, and returns once the API server accepts that.
func (e env) urgent(pod *v1.Pod) *v1.Pod {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}
	if _, err := cluster.Client.SchedulingV1().PriorityClasses().Create(e.Context(), class, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		e.must(err)
	}
	pod.Spec.PriorityClassName = class.Name
	testenv.Eventually(e, func() error {
		_, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(e.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	return pod
}

func isNominated(pod *v1.Pod) error {
	if pod.Status.NominatedNodeName == "" {
		return errors.New("the pod is not nominated: " + testenv.WhyPending(pod))
	}
	return nil
}

// remaining returns the names of the pods that have not been evicted.
func (e env) remaining() string {
	pods, err := cluster.Client.CoreV1().Pods(e.namespace).List(e.Context(), metav1.ListOptions{})
	e.must(err)
	var names []string
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestPreemptionSparesWhomItCan(t *testing.T) {
	e := start(t, "7000-7005")
	e.binds(e.urgent(e.pod("peer", "p: udp,port=7001")))
	e.binds(e.pod("spared-before", "p: tcp,port=7000"))
	e.binds(e.pod("spared-protocol", "p: sctp,count=6"))
	e.binds(e.pod("spared-portless"))
	e.binds(e.pod("victim-tcp", "p: tcp,count=2,port=7002"))
	e.binds(e.static("victim-static", 7005, v1.ProtocolUDP))

	e.gets(e.binds(e.urgent(e.pod("urgent", "p: tcp+udp,count=4"))), 7002)
	if got, want := e.remaining(), "peer spared-before spared-portless spared-protocol urgent"; got != want {
		t.Errorf("the pods left are %q, want %q", got, want)
	}
}

func TestClearedPortsWaitForTheNominatedPod(t *testing.T) {
	e := start(t, "7000-7003")
	var victims []*v1.Pod
	for i := range 2 {
		victim := e.pod(fmt.Sprint("victim", i), "p: udp,count=2")
		victim.Spec.TerminationGracePeriodSeconds = new(int64(600))
		victims = append(victims, e.binds(victim))
	}
	urgent := cluster.Await(t, cluster.Create(t, e.urgent(e.pod("urgent", "p: udp,count=4"))), isNominated)
	cluster.Delete(t, victims[0])

	// Two ports are free now, and are not for these.
	e.waits(e.pod("dynamic", "p: udp"), exhausted)
	e.waits(e.static("static", int32(e.port(victims[0], "p")), v1.ProtocolUDP), exhausted)
	e.binds(e.pod("other-protocol", "p: tcp"))
	cluster.Delete(t, victims[1])
	e.gets(urgent, 7000)
}

// A victim that is deleted by force, or has no grace period, is gone at once while its port lingers.
func TestPreemptorWaitsForALingeringPort(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	e.claim("away", time.Hour, time.Hour) // which is not what the pod waits for
	e.schedule(poolConfig("7000-7001"))
	victim := e.running("victim", "n1", "p: tcp")
	e.running("spared0", "n2", "p: tcp")
	e.running("spared1", "n2", "p: tcp")
	// Of two equal victims, preemption takes the one that started later.
	e.patchPod(victim, `{"status":{"startTime":"2001-01-01T00:00:00Z"}}`, "status")
	urgent := cluster.Await(t, cluster.Create(t, e.urgent(e.pod("urgent", "p: tcp"))), isNominated)
	cluster.Delete(t, e.evicted(victim))
	if urgent = cluster.Pending(t, urgent, "deleted by force"); urgent.Status.NominatedNodeName != "n1" || e.remaining() != "spared0 spared1 urgent" {
		t.Errorf("the pod is nominated for %q, and the pods left are %q", urgent.Status.NominatedNodeName, e.remaining())
	}
}

func TestPreemptorThatLosesPartOfItsRoomEvictsOnlyHolders(t *testing.T) {
	e := start(t, "7000-7003")
	e.running("portless", "n1")
	first := e.running("first", "n1", "p: tcp,port=7000")
	second, third := e.running("second", "n1", "p: tcp,port=7002"), e.running("third", "n1", "p: tcp,port=7003")
	// Preemption spares older pods first.
	e.patchPod(second, `{"status":{"startTime":"1999-01-01T00:00:00Z"}}`, "status")
	e.patchPod(third, `{"status":{"startTime":"1998-01-01T00:00:00Z"}}`, "status")
	urgent := cluster.Await(t, cluster.Create(t, e.urgent(e.pod("urgent", "p: tcp", "q: tcp"))), isNominated)
	e.placeOn("n1", e.urgent(e.static("rival", 7001, v1.ProtocolTCP)))
	cluster.Delete(t, e.evicted(first))
	for _, pod := range []*v1.Pod{second, third} {
		e.patchPod(e.evicted(pod), `{"status":{"phase":"Failed"}}`, "status")
	}
	cluster.Bound(t, urgent)
	if left := e.remaining(); left != "portless rival urgent" {
		t.Errorf("the pods left are %q", left)
	}
}

// running binds a pod with a long grace period, and has it start in the year 2000.
func (e env) running(name, node string, requests ...string) *v1.Pod {
	pod := e.pod(name, requests...)
	pod.Spec.NodeSelector, pod.Spec.TerminationGracePeriodSeconds = map[string]string{v1.LabelHostname: node}, new(int64(600))
	e.patchPod(e.binds(pod), `{"status":{"phase":"Running","startTime":"2000-01-01T00:00:00Z"}}`, "status")
	return pod
}

// evicted returns the pod once preemption has deleted it.
func (e env) evicted(victim *v1.Pod) *v1.Pod {
	return cluster.Await(e, victim, func(live *v1.Pod) error {
		if live.DeletionTimestamp == nil {
			return fmt.Errorf("%s has not been evicted, and the pods left are %q", live.Name, e.remaining())
		}
		return nil
	})
}

// Reported as kubernetes/kubernetes 66568.
func TestSimulatedPreemptionLeavesNoTrace(t *testing.T) {
	e := start(t, "7000-7003")
	pods := []*v1.Pod{e.binds(e.urgent(e.pod("peer", "p: tcp,port=7001"))), e.binds(e.pod("low", "p: tcp,count=2"))}
	for i := range 20 {
		pods = append(pods, e.waits(e.urgent(e.pod(fmt.Sprint("hopeless", i), "p: tcp,count=3")), exhausted))
	}
	e.gets(e.binds(e.pod("last", "p: tcp")), 7000)
	for i := range pods {
		cluster.Delete(t, pods[len(pods)-1-i])
	}
	cluster.Delete(t, e.pod("last"))
	e.binds(e.pod("whole", "p: tcp,count=4"))
}
