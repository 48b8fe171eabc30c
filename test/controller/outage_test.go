package controller

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

// These are a slice and a claim as release 0.2.0 wrote them.
const (
	storedSlice = `
metadata:
  name: s-hostports-%.8x
  labels: {endpointslice.kubernetes.io/managed-by: controller.hostports.dev, kubernetes.io/service-name: s, team: t}
  ownerReferences: [{apiVersion: v1, kind: Service, name: s, uid: %s, controller: true}]
addressType: IPv4
ports: [{name: g, port: 20001, protocol: UDP}]
endpoints:
- addresses: [192.0.2.1]
  conditions: {ready: true, serving: true, terminating: false}
  nodeName: n1
  targetRef: {kind: Pod, namespace: %s, name: %s, uid: %s}
`
	storedClaim = `
metadata: {name: %s}
spec: {node: n1, ttl: 1h0m0s, ports: [{name: db, pool: db, protocols: [TCP], port: %d, count: 1}]}
status: {ports: db=%[2]d/TCP, awaySince: %s}
`
)

// revision is the place of an object's last write among all writes, since one etcd stores every kind.
func (w world) revision(object metav1.Object) int {
	revision, err := strconv.Atoi(object.GetResourceVersion())
	w.must(err)
	return revision
}

func TestOutages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.AddNode(t, w.node("n1"))
	w.RunControllerManager(t, "garbagecollector")
	run := func(name string, test func(w world, controller testenv.Controller, stopScheduler func())) {
		w.run(name, func(w world) {
			scheduler := w.RunInstalledScheduler(w)
			stop := func() {
				_ = scheduler.Signal(syscall.SIGTERM) // fails only if it has exited
				<-scheduler.Done
			}
			w.Cleanup(stop)
			test(w, w.RunInstalledController(w), stop)
		})
	}

	run("a slice goes with its pod when nothing of ours runs", func(w world, controller testenv.Controller, stopScheduler func()) {
		w.service("s", selects+gamePort)
		gone, _ := w.start(w.pod("gone", "game: udp,port=20001"), "192.0.2.1"), w.start(w.pod("stays", "game: udp,port=20002"), "192.0.2.1")
		w.publishes("s", "gone g 192.0.2.1 20001", "stays g 192.0.2.1 20002")
		controller.Shutdown()
		stopScheduler()
		w.Delete(w, gone)
		w.publishes("s", "stays g 192.0.2.1 20002")

		w.Log("The slices of a Service that was deleted meanwhile go when the controller is back.")
		w.must(w.Client.CoreV1().Services(w.namespace).Delete(w.Context(), "s", metav1.DeleteOptions{}))
		w.RunInstalledController(w).AwaitMetrics(w, `working{loop="endpoints"} 1`, "endpoint_slices 0")
		w.publishes("s")
	})

	run("a finished pod's slice is gone before another namespace has its port", func(w world, controller testenv.Controller, _ func()) {
		w.service("s", selects+gamePort)
		w.start(w.pod("blue", "game: udp,port=20001"), "192.0.2.1")
		w.publishes("s", "blue g 192.0.2.1 20001")
		red := w.Pending(w, w.Create(w, w.elsewhere().pod("red", "game: udp,port=20001")), "20001")
		controller.Shutdown()
		w.patchPod("blue", `{"status":{"phase":"Succeeded"}}`, "status")
		red = w.Bound(w, red)
		atBind, err := w.Client.DiscoveryV1().EndpointSlices(w.namespace).List(w.Context(), metav1.ListOptions{ResourceVersion: red.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		if w.must(err); len(atBind.Items) > 0 {
			w.Errorf("when red was bound, blue's Service still had %s", &atBind.Items[0])
		}
	})

	run("a pod that is deleted in the foreground is published while it terminates", func(w world, _ testenv.Controller, _ func()) {
		w.service("s", selects+gamePort)
		pod := w.start(w.pod("p", "game: udp,port=20001"), "192.0.2.1")
		w.publishes("s", "p g 192.0.2.1 20001")
		w.must(w.Client.CoreV1().Pods(w.namespace).Delete(w.Context(), "p", metav1.DeleteOptions{GracePeriodSeconds: new(int64(1)), PropagationPolicy: new(metav1.DeletePropagationForeground)}))
		w.Await(w, pod, func(pod *v1.Pod) error {
			if all := w.slices(services.OurSlices); len(pod.Finalizers) > 0 || len(all) != 1 || !*all[0].Endpoints[0].Conditions.Terminating {
				return fmt.Errorf("the pod has the finalizers %q, and the slices are %v", pod.Finalizers, all)
			}
			return nil
		})
	})

	run("what 0.2.0 stored is taken over", func(w world, controller testenv.Controller, stopScheduler func()) {
		standby, lead := w.depose(controller)
		w.addPool("db", "7000")
		s, pod := w.service("s", selects+gamePort), w.start(w.pod("p", "game: udp,port=20001", "db: tcp,pool=db,keep"), "192.0.2.1")
		w.patchPool("db", `{"spec":{"ports":"7000-7999"}}`)
		stopScheduler() // which would write the claim and delete the dead slice itself
		var stored []*discoveryv1.EndpointSlice
		for _, target := range []metav1.ObjectMeta{pod.ObjectMeta, {Name: "dead", UID: "dead"}} {
			slice, hash := &discoveryv1.EndpointSlice{}, sha256.Sum256(fmt.Appendf(nil, "%s/%s/IPv4", s.UID, target.Name))
			w.must(yaml.UnmarshalStrict(fmt.Appendf(nil, storedSlice, hash, s.UID, w.namespace, target.Name, target.UID), slice))
			slice, err := w.Client.DiscoveryV1().EndpointSlices(w.namespace).Create(w.Context(), slice, metav1.CreateOptions{})
			w.must(err)
			stored = append(stored, slice)
		}
		api, err := client.New(w.configOf("hostport-controller"))
		w.must(err)
		w.must(w.claims().DeleteCollection(w.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
		recently := ago(time.Minute)
		for _, text := range []string{fmt.Sprintf(storedClaim, "p", 7000, "null"), fmt.Sprintf(storedClaim, "away", 7011, recently), fmt.Sprintf(storedClaim, "expired", 7012, ago(2*time.Hour))} {
			claim := &v1alpha1.HostPortClaim{}
			w.must(yaml.UnmarshalStrict([]byte(text), claim))
			_, err = api.Claims(w.namespace).Create(w.Context(), claim, metav1.CreateOptions{})
			w.must(err)
		}

		lead()
		w.keeps("away", "p")
		testenv.Eventually(w, func() error {
			all := w.slices(services.OurSlices)
			if len(all) != 1 || all[0].UID != stored[0].UID || len(all[0].OwnerReferences) != 1 || all[0].OwnerReferences[0].UID != pod.UID {
				return fmt.Errorf("the slices are %v, want the stored one with the pod as its only owner", all)
			}
			claim, err := w.claims().Get(w.Context(), "away", metav1.GetOptions{})
			if err == nil && (claim.Spec.NodeWait == nil || claim.Status.AwaySince.UTC().Format(time.RFC3339) != recently) {
				return fmt.Errorf("the claim is %+v %+v, want it with nodeWait, and away since %s", claim.Spec, claim.Status, recently)
			}
			return err
		})
		w.publishes("s", "p g 192.0.2.1 20001")
		standby.AwaitMetrics(w, "endpoint_slices 1", `claims{state="away"} 1`, `claims{state="in_use"} 1`)
		w.RunInstalledScheduler(w)
		w.hasAddress(w.Create(w, w.pod("away", "db: tcp,pool=db,keep")), "n1:7011")
	})
}

func TestOneNamespaceCannotDelayAnother(t *testing.T) {
	t.Parallel()
	const serviceCount, podCount = 50, 40
	w := newWorld(t)
	w.AddNode(t, w.node("n1"))
	w.RunInstalledScheduler(t)
	controller := w.RunInstalledController(t)
	busy, quiet := w.elsewhere(), w.elsewhere()
	quiet.service("s", selects+gamePort)
	sick, fresh := quiet.start(quiet.pod("sick", "game: udp,port=20001"), "192.0.2.1"), quiet.bind(quiet.pod("fresh", "game: udp,port=20002"))
	quiet.publishes("s", "sick g 192.0.2.1 20001")

	_, lead := w.depose(controller)
	for i := range podCount {
		busy.start(busy.pod(fmt.Sprint("p", i), "game: udp"), "192.0.2.1")
	}
	for i := range serviceCount {
		busy.service(fmt.Sprint("s", i), selects+gamePort)
	}
	lead()
	testenv.Eventually(t, func() error {
		if len(busy.slices(services.OurSlices)) == 0 {
			return errors.New("the controller has not begun")
		}
		return nil
	})
	w.Report(t, sick, v1.ConditionFalse, "192.0.2.1")
	w.Report(t, fresh, v1.ConditionTrue, "192.0.2.1")
	changed := w.revision(w.Bound(t, fresh))
	var written int
	testenv.Eventually(t, func() error {
		all := quiet.slices(services.OurSlices)
		for _, slice := range all {
			if written = max(written, w.revision(&slice)); len(all) != 2 || *slice.Endpoints[0].Conditions.Ready != (services.Target(&slice).Name == "fresh") {
				return fmt.Errorf("the quiet namespace has %v", all)
			}
		}
		return nil
	})
	backlog, ahead := serviceCount*podCount, 0
	for _, slice := range busy.slices(services.OurSlices) {
		if revision := w.revision(&slice); revision < changed {
			backlog--
		} else if revision < written {
			ahead++
		}
	}
	if t.Logf("%d of %d waiting writes went first.", ahead, backlog); ahead >= backlog/4 {
		t.Error("the quiet namespace waited for the busy one")
	}
}
