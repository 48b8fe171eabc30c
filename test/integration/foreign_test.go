package integration

import (
	"context"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"hostports.dev/scheduler/internal/ports/podports"
)

// foreign creates a pod with a static port for a scheduler that does not run.
func (e env) foreign(name string, port int32) *v1.Pod {
	e.Helper()
	pod := e.static(name, port, v1.ProtocolTCP)
	pod.Spec.SchedulerName = "other"
	return cluster.Create(e, pod)
}

func (e env) bindForeign(pod *v1.Pod, node string) {
	e.Helper()
	e.must(cluster.Client.CoreV1().Pods(e.namespace).Bind(e.Context(), &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Name: node}}, metav1.CreateOptions{}))
}

func TestPortOfAnotherSchedulersWaitingPodIsNotAssigned(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	theirs := e.foreign("theirs", 7000)
	e.schedule(poolConfig("7000"))
	ours := e.waits(e.pod("ours", "p: tcp"), exhausted)
	cluster.Delete(t, e.waits(e.pod("exact", "p: tcp,port=7000"), "a waiting pod of another scheduler declares it"))
	e.gets(e.binds(e.pod("udp", "p: udp")), 7000)

	e.bindForeign(theirs, "n1")
	e.gets(e.landsOn(ours, "n2"), 7000)
}

// Reported as apecloud/kubeblocks 6320.
func TestPortOfAnotherSchedulersBoundPodIsAssignedLastElsewhere(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.node("n2", nil)
	for i, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		e.placeOn("n1", e.static(name, 7000+int32(i)+int32(i/4), v1.ProtocolTCP)) // all but 7004
	}
	e.schedule(poolConfig("7000-7008"))
	for _, node := range []string{"n1", "n2"} {
		e.gets(e.binds(onNode(e.pod("first-on-"+node, "p: tcp"), node)), 7004)
	}
	e.landsOn(cluster.Create(t, e.pod("last-resort", "p: tcp")), "n2")
}

func TestHandedOverPodPreemptsOnlyForAStaticPort(t *testing.T) {
	e := start(t, "7000-7001")
	handedOver := func(name string, port int32) *v1.Pod {
		pod := e.urgent(e.static(name, port, v1.ProtocolTCP))
		pod.Annotations[podports.HandedOverKey] = "true"
		return pod
	}
	game := e.binds(e.pod("game", "p: tcp,port=7000"))
	e.binds(e.static("static", 7001, v1.ProtocolTCP))
	waiting := e.waits(handedOver("after-the-game", 7000), "Preemption is not helpful")
	e.binds(handedOver("evicts", 7001))
	cluster.Delete(t, cluster.Bound(t, game))
	cluster.Bound(t, waiting)
}

// Admission cannot see a reservation, so it lets the other pod in.
func TestReservationYieldsToAnotherSchedulersPod(t *testing.T) {
	for name, isBound := range map[string]bool{"waiting": false, "bound": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.node("n1", nil)
			var handle fwk.Handle
			e.schedule(withSaboteur("7000"), app.WithPlugin("Saboteur", func(_ context.Context, _ runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
				handle = h
				return saboteur{}, nil
			}))
			stalled := cluster.Await(t, cluster.Create(t, e.pod("stalled", "p: tcp")), isNominated)
			theirs := e.foreign("theirs", 7000)
			cluster.Delete(t, e.waits(e.pod("witness", "p: tcp,port=7000"), "a waiting pod of another scheduler"))
			if isBound {
				e.bindForeign(theirs, "n1")
				e.waits(e.pod("second-witness", "p: tcp,port=7000"), "already use host port 7000/TCP.")
			}
			handle.GetWaitingPod(stalled.UID).Allow("Saboteur")
			cluster.Pending(t, stalled, exhausted)
		})
	}
}
