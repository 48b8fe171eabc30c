package controller

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/gentype"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

func (w world) claims() *gentype.ClientWithList[*v1alpha1.HostPortClaim, *v1alpha1.HostPortClaimList] {
	return w.api().Claims(w.namespace)
}

// address is a pod's node and its port db.
func address(pod *v1.Pod) string {
	return pod.Spec.NodeName + ":" + pod.Annotations[podports.PortPrefix+"db"]
}

// claimed returns the pod's claim, once that has the pod's address and says whether it is away.
func (w world) claimed(pod *v1.Pod, away bool) (claim *v1alpha1.HostPortClaim) {
	w.Helper()
	testenv.Eventually(w, func() (err error) {
		if claim, err = w.claims().Get(w.Context(), pod.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		if fmt.Sprint(claim.Spec.Node, ":", claim.Spec.Ports[0].Port) != address(pod) || (claim.Status.AwaySince != nil) != away {
			return fmt.Errorf("the claim is %+v %+v, want %s and away %t", claim.Spec, claim.Status, address(pod), away)
		}
		return nil
	})
	return claim
}

// leave deletes a pod once it has its claim, and returns once the claim says that it is away.
func (w world) leave(pod *v1.Pod) *v1alpha1.HostPortClaim {
	w.Helper()
	w.claimed(pod, false)
	w.Delete(w, pod)
	return w.claimed(pod, true)
}

func (w world) unclaimed(name string) {
	w.Helper()
	testenv.Eventually(w, func() error {
		if _, err := w.claims().Get(w.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the claim %s has not ended: %w", name, err)
		}
		return nil
	})
}

func (w world) hasAddress(pod *v1.Pod, want string) {
	w.Helper()
	if got := address(w.Bound(w, pod)); got != want {
		w.Errorf("pod %s is at %s, want %s", pod.Name, got, want)
	}
}

// hostports runs the kubectl plugin, and checks its exit code and that its output has these words.
func (w world) hostports(code int, line string, words ...string) {
	w.Helper()
	cmd := exec.Command(testenv.Program(w, "kubectl-hostports")[0], append(strings.Fields(line), "--kubeconfig="+w.Kubeconfig, "--cache-dir="+w.TempDir(), "--namespace="+w.namespace)...)
	out, _ := cmd.CombinedOutput() // the exit code is checked
	for _, want := range words {
		if !strings.Contains(strings.Join(strings.Fields(string(out)), " "), want) || cmd.ProcessState.ExitCode() != code {
			w.Errorf("%s: want exit code %d and %q, got %s:\n%s", line, code, want, cmd.ProcessState, out)
		}
	}
}

// awaitScheduler returns once the scheduler has seen every change of a node so far, by binding a pod that needs a later one.
func (w world) awaitScheduler() {
	w.Helper()
	pod := w.pod("mark-" + rand.String(8))
	pod.Spec.NodeSelector = map[string]string{"mark": pod.Name}
	w.patchNode("mark", fmt.Sprintf(`{"metadata":{"labels":{"mark":%q}}}`, pod.Name))
	w.bind(pod)
}

func (w world) statefulSet(name string, replicas int32, requests ...string) {
	w.Helper()
	template := w.pod("", requests...)
	_, err := w.Client.AppsV1().StatefulSets(w.namespace).Create(w.Context(), &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, PodManagementPolicy: appsv1.ParallelPodManagement, Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: v1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
	}}, metav1.CreateOptions{})
	w.must(err)
}

// successor returns the pod that has taken another's name, once that is bound.
func (w world) successor(old *v1.Pod) *v1.Pod {
	w.Helper()
	return w.Await(w, old, func(pod *v1.Pod) error {
		if pod.UID == old.UID || pod.Spec.NodeName == "" {
			return fmt.Errorf("pod %s has not been replaced", pod.Name)
		}
		return nil
	})
}

func TestClaims(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// The scheduler stops looking once it has found 100 nodes.
	for i := range 300 {
		_, err := w.Client.CoreV1().Nodes().Create(t.Context(), w.node(fmt.Sprint("n", i)), metav1.CreateOptions{})
		w.must(err)
	}
	// Some tests cordon or delete the node that a pod happens to get, which must not be this one.
	mark := w.node("mark")
	mark.Spec.Taints = []v1.Taint{{Key: "mark", Effect: v1.TaintEffectPreferNoSchedule}}
	w.AddNode(t, mark)
	w.addPool("one", "7000")
	w.RunControllerManager(t, "statefulset,garbagecollector")
	scheduler := w.RunInstalledScheduler(t)
	restartScheduler := func() {
		w.must(scheduler.Signal(syscall.SIGTERM))
		<-scheduler.Done
		scheduler = w.RunInstalledScheduler(t)
	}
	run := func(name string, flags []string, test func(world, testenv.Controller)) {
		w.run(name, func(w world) {
			w.Cleanup(func() {
				w.must(w.claims().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			})
			test(w, w.RunInstalledController(w, flags...))
		})
	}

	run("a StatefulSet's pods come back, and their claims end with it", nil, func(w world, _ testenv.Controller) {
		w.statefulSet("db", 5, "db: tcp,keep", "block: udp,count=10,align=2,keep", "other: tcp")
		for i := range 5 {
			old := w.Bound(w, w.pod(fmt.Sprint("db-", i)))
			testenv.Eventually(w, func() error {
				claim, err := w.claims().Get(w.Context(), old.Name, metav1.GetOptions{})
				if err == nil && (len(claim.Spec.Ports) != 2 || claim.OwnerReferences[0].Name != "db") {
					w.Fatalf("the claim is %+v", claim)
				}
				return err
			})
			w.Delete(w, old)
			next := w.successor(old)
			if block := podports.PortPrefix + "block"; address(next) != address(old) || next.Annotations[block] != old.Annotations[block] {
				w.Errorf("%s had %v, and now has %v", old.Name, old.Annotations, next.Annotations)
			}
		}
		w.hostports(0, "explain statefulset/db", "It wants 5 pod(s), and has them")
		w.must(w.Client.AppsV1().StatefulSets(w.namespace).Delete(w.Context(), "db", metav1.DeleteOptions{}))
		for i := range 5 {
			w.unclaimed(fmt.Sprint("db-", i))
		}
	})

	run("nobody else is given the port, across restarts", nil, func(w world, controller testenv.Controller) {
		w.leave(w.bind(on("n7", w.pod("db-0", "db: tcp,pool=one,keep"))))
		controller.Shutdown()
		restartScheduler()
		w.RunInstalledController(w).AwaitMetrics(w, `claims{state="away"} 1`, `claims{state="in_use"} 0`)
		named := "HostPortClaim " + w.namespace + "/db-0 keeps 7000/TCP"
		static := testenv.WithHostPort(w.pod("static"), "", 7000, v1.ProtocolTCP)
		for _, rival := range []*v1.Pod{w.pod("any", "db: tcp,pool=one"), w.pod("exact", "db: tcp,pool=one,port=7000"), static} {
			w.Pending(w, w.Create(w, on("n7", rival)), named)
		}
		w.hasAddress(w.Create(w, on("n7", w.pod("udp", "db: udp,pool=one"))), "n7:7000")
		w.hostports(0, "list", "n7 7000/TCP db-0 db claimed Away")
		w.hostports(2, "explain any", named)
		stranger := w.Pending(w, w.Create(w, on("n7", w.elsewhere().pod("stranger", "db: tcp,pool=one"))), "a HostPortClaim in another namespace")
		if why := testenv.WhyPending(stranger) + w.Event(w, stranger, "FailedScheduling"); strings.Contains(why, w.namespace) || strings.Contains(why, "db-0") {
			w.Errorf("another namespace is told %q", why)
		}
		w.hasAddress(w.Create(w, w.pod("db-0", "db: tcp,pool=one,keep")), "n7:7000")
	})

	run("preemption does not evict for a claimed port, and a deleted claim wakes those who wait", nil, func(w world, _ testenv.Controller) {
		holder := w.bind(on("n1", w.pod("db-0", "db: tcp,pool=one,keep")))
		w.claimed(holder, false)
		w.bind(on("n2", w.pod("unkept", "db: tcp,pool=one")))
		restartScheduler() // which is then sure to know the claim
		urgent := func(node string) *v1.Pod {
			pod := on(node, w.pod("urgent-"+node, "db: tcp,pool=one"))
			pod.Spec.PriorityClassName = "system-cluster-critical"
			return w.Create(w, pod)
		}
		waiting := w.Pending(w, urgent("n1"), "enough free ports")
		w.hasAddress(urgent("n2"), "n2:7000")
		if w.Bound(w, holder).UID != holder.UID || waiting.Status.NominatedNodeName != "" {
			w.Error("the holder was preempted")
		}
		w.leave(holder)
		w.must(w.claims().Delete(w.Context(), holder.Name, metav1.DeleteOptions{}))
		w.hasAddress(waiting, "n1:7000")
	})

	run("a pod waits for its drained node, and its claim's clock stops", []string{"--claim-ttl=8s"}, func(w world, _ testenv.Controller) {
		old, witness := w.bind(w.pod("db-0", "db: tcp,pool=one,keep")), w.bind(w.pod("witness", "db: tcp,keep"))
		w.patchNode(old.Spec.NodeName, `{"spec":{"unschedulable":true}}`)
		w.awaitScheduler()
		w.leave(old)
		next := w.Pending(w, w.Create(w, w.pod("db-0", "db: tcp,pool=one,keep")), "the node of the pod's HostPortClaim")
		w.leave(witness)
		w.unclaimed(witness.Name)
		w.claimed(old, false)
		rival := on(old.Spec.NodeName, w.pod("rival", "db: tcp,pool=one"))
		rival.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		w.Pending(w, w.Create(w, rival), "db-0 keeps 7000/TCP")
		w.patchNode(old.Spec.NodeName, `{"spec":{"unschedulable":false}}`)
		w.hasAddress(next, address(old))
	})

	run("a pod moves when its node is leaving, or its wait is over", []string{"--claim-node-wait=2s"}, func(w world, _ testenv.Controller) {
		current := w.bind(w.pod("db-0", "db: tcp,keep"))
		for why, spoil := range map[string]func(node string){
			"did not take it within 2s": func(node string) { w.patchNode(node, `{"spec":{"unschedulable":true}}`) },
			"the node is gone":          func(node string) { w.must(w.Client.CoreV1().Nodes().Delete(w.Context(), node, metav1.DeleteOptions{})) },
			"the node is being removed": func(node string) {
				w.patchNode(node, `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`)
			},
		} {
			w.leave(current)
			spoil(current.Spec.NodeName)
			defer w.restoreNode(current.Spec.NodeName) // later tests name their nodes
			w.awaitScheduler()
			next := w.bind(w.pod("db-0", "db: tcp,keep"))
			if w.hasEvent(next, "HostPortClaimNotKept", why); next.Spec.NodeName == current.Spec.NodeName || address(next)[len(next.Spec.NodeName):] != address(current)[len(current.Spec.NodeName):] {
				w.Errorf("%s: the pod went from %s to %s, want the same number on another node", why, address(current), address(next))
			}
			current = next
		}
	})

	run("a number that has left the pool changes", nil, func(w world, _ testenv.Controller) {
		w.addPool("moving", "7100")
		old := w.bind(w.pod("db-0", "db: tcp,pool=moving,keep"))
		w.leave(old)
		w.patchPool("moving", `{"spec":{"ports":"7101"}}`)
		w.bind(w.pod("mark", "db: udp,pool=moving,port=7101"))
		next := w.Create(w, w.pod("db-0", "db: tcp,pool=moving,keep"))
		w.hasAddress(next, old.Spec.NodeName+":7101")
		w.hasEvent(next, "HostPortClaimNotKept", "db changed from 7100 to 7101")
	})

	run("a claim ends if its pod comes back without keep, and stays if the record is unreadable", nil, func(w world, _ testenv.Controller) {
		for name, record := range map[string]string{"damaged": `{"version":1,`, "newer": `{"version":2}`} {
			old := w.bind(w.pod(name, "db: tcp,keep"))
			w.leave(old)
			next := w.pod(name, "db: tcp,keep")
			next.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1000")} // which keeps the scheduler from binding it
			w.bindWithRecord(w.Create(w, next), old.Spec.NodeName, record)
			defer w.claimed(old, false)
		}
		for name, requests := range map[string][]string{"no-keep": {"db: tcp"}, "no-requests": nil} {
			w.leave(w.bind(w.pod(name, "db: tcp,keep")))
			w.bind(w.pod(name, requests...))
			w.unclaimed(name)
		}
	})

	run("claims are kept up while no controller leads", nil, func(w world, controller testenv.Controller) {
		visitor := w.bind(w.pod("visitor", "db: tcp,keep"))
		firstAbsence := w.leave(visitor).Status.AwaySince
		_, lead := w.depose(controller, "--claim-ttl=2h")
		brief := w.bind(on("mark", w.pod("brief", "db: tcp,pool=one,keep")))
		w.Delete(w, brief)
		w.Pending(w, w.Create(w, on("mark", w.pod("rival", "db: tcp,pool=one"))), "brief keeps 7000/TCP")
		w.claimed(brief, false)
		w.Delete(w, w.bind(w.pod("visitor", "db: tcp,keep")))
		w.claimed(visitor, false)

		lead()
		if claim := w.claimed(brief, true); claim.Spec.TTL.Duration != 2*time.Hour {
			w.Errorf("the claim that the scheduler wrote lasts %s, want the controller's 2h", claim.Spec.TTL.Duration)
		}
		if since := w.claimed(visitor, true).Status.AwaySince; !since.After(firstAbsence.Time) {
			w.Errorf("the second absence is counted from %s, as the first was", since)
		}
		w.hasAddress(w.Create(w, w.pod("brief", "db: tcp,pool=one,keep")), address(brief))
	})

	run("a claim ends in time, even with the controller down", []string{"--claim-ttl=2s"}, func(w world, controller testenv.Controller) {
		first, second := w.bind(on("n3", w.pod("first", "db: udp,pool=one,keep"))), w.bind(on("n4", w.pod("second", "db: udp,pool=one,keep")))
		w.claimed(first, false)
		w.claimed(second, false)
		w.Delete(w, first)
		w.unclaimed(first.Name)
		next := w.Pending(w, w.Create(w, on("n4", w.pod("next", "db: udp,pool=one"))), "enough free ports")
		controller.Shutdown()
		w.Delete(w, second)
		w.hasAddress(next, "n4:7000")
	})

	run("nobody can forge or prolong a claim", nil, func(w world, _ testenv.Controller) {
		kept := w.leave(w.bind(w.pod("db-0", "db: tcp,keep")))
		// This client is the cluster's administrator.
		_, err := w.claims().Create(w.Context(), &v1alpha1.HostPortClaim{ObjectMeta: metav1.ObjectMeta{Name: "forged"}, Spec: kept.Spec}, metav1.CreateOptions{})
		w.refused(err, "claims.hostports.dev")
		for _, patch := range []string{`{"spec":{"node":"elsewhere"}}`, `{"spec":{"ttl":"100h"}}`, `{"status":{"awaySince":null}}`} {
			_, err = w.claims().Patch(w.Context(), kept.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			w.refused(err, "claims.hostports.dev")
		}
	})

	run("keep waits while claims are off", nil, func(w world, controller testenv.Controller) {
		pod := w.pod("db-0", "db: tcp,keep")
		pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/gate"}}
		pod = w.Create(w, pod)
		controller.Shutdown()
		w.Upgrade(w, "--set=claims.enabled=false")
		restartScheduler()
		controller = w.RunInstalledController(w)
		_, err := w.Client.CoreV1().Pods(w.namespace).Create(w.Context(), w.pod("db-1", "db: tcp,keep"), metav1.CreateOptions{})
		w.refused(err, "keep needs claims, which are off")
		w.Pending(w, w.patchPod(pod.Name, `{"spec":{"schedulingGates":null}}`), "keep needs claims, which are off")
		w.bind(w.pod("other", "db: tcp"))
		w.hostports(2, "explain db-0", "keep needs claims")
		controller.Shutdown()
		w.Upgrade(w)
		w.Bound(w, pod)
	})
}
