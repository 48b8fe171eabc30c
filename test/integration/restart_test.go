package integration

import (
	"maps"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func TestRestartRebuildsHoldings(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	stop := e.schedule(poolConfig("7000-7003"))
	e.binds(e.pod("block", "p: tcp,count=3,port=7000"))
	stop()

	// The pool has shrunk meanwhile, which frees nothing.
	e.schedule(poolConfig("7002-7003"))
	e.gets(e.binds(e.pod("a", "p: tcp")), 7003)
	e.waits(e.pod("b", "p: tcp"), exhausted)
	e.waits(e.static("outside", 7000, v1.ProtocolTCP), "already use host port 7000/TCP")
}

func TestCopiedRecordHoldsNothingAndIsOverwritten(t *testing.T) {
	e := start(t, "7000-7002")
	original := e.binds(e.pod("original", "p: tcp,count=1", "old: udp"))
	restored := e.pod("restored")
	restored.Annotations = maps.Clone(original.Annotations)
	delete(restored.Annotations, "request.hostports.dev/old")
	restored = e.binds(restored)
	if e.port(restored, "p") == e.port(original, "p") || restored.Annotations["port.hostports.dev/old"] != "" ||
		!strings.Contains(restored.Annotations["hostports.dev/assigned"], string(restored.UID)) {
		t.Fatalf("the restored pod has %v", restored.Annotations)
	}

	unasked := e.pod("unasked")
	unasked.Annotations = map[string]string{"port.hostports.dev/p": "7000", "last-port.hostports.dev/p": "7002", "hostports.dev/assigned": "{"}
	if held, _ := podports.Holdings(e.binds(unasked)); len(held) > 0 {
		t.Fatalf("a pod that asked for nothing holds %v", held)
	}

	bypass := e.pod("bypass")
	bypass.Annotations = original.Annotations
	e.placeOn("n1", bypass)
	cluster.Delete(t, original)
	e.binds(e.static("static", int32(e.port(original, "p")), v1.ProtocolTCP))
}

func TestUnreadableRecordsKeepTheirPorts(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	stop := e.schedule(poolConfig("7000-7004"))
	damaged, newer := e.binds(e.pod("damaged", "p: tcp,count=2,port=7000")), e.binds(e.pod("newer", "p: tcp,count=2,port=7002"))
	e.patchPod(damaged, `{"metadata":{"annotations":{"hostports.dev/assigned":"{\"version\":1,\"u"}}}`)
	e.patchPod(newer, `{"metadata":{"annotations":{"hostports.dev/assigned":"{\"version\":2,\"ports\":7}"}}}`)
	e.waits(e.pod("block", "p: tcp,count=2"), exhausted)
	stop()

	e.schedule(poolConfig("7000-7004"))
	e.gets(e.binds(e.pod("unrelated", "p: tcp")), 7004)
	e.binds(e.pod("udp", "p: udp,count=5"))
	e.waits(e.pod("more", "p: tcp"), exhausted)
}

func TestTakeoverWritesAWaitingPodOnceAndKeepsItsReason(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	stop := e.schedule(poolConfig("7000"))
	e.binds(e.pod("holder", "p: tcp"))
	waiting := e.waits(e.pod("waiting", "p: tcp"), exhausted)
	stop()
	writes, err := cluster.Client.CoreV1().Pods(e.namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: waiting.ResourceVersion, FieldSelector: "metadata.name=waiting"})
	e.must(err)
	defer writes.Stop()

	e.schedule(poolConfig("7000"))
	e.binds(e.pod("behind-it"))
	cluster.Delete(t, waiting)
	var got []string
	for event := range writes.ResultChan() {
		if pod := event.Object.(*v1.Pod); pod.DeletionTimestamp == nil && event.Type == watch.Modified {
			got = append(got, pod.Status.Conditions[0].Reason+": "+testenv.WhyPending(pod))
		} else {
			break
		}
	}
	if want := "Unschedulable: " + testenv.WhyPending(waiting); len(got) != 1 || got[0] != want {
		t.Errorf("the pod was written with %q, want once with %q", got, want)
	}
}
