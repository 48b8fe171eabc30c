package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"hostports.dev/scheduler/test/testenv"
)

// saboteur runs after HostPorts, and fails a pod at the extension point that it is named after.
// It keeps a pod named "stalled" waiting in Permit.
type saboteur struct{}

func (saboteur) Name() string { return "Saboteur" }

func failAt(point string, pod *v1.Pod) *fwk.Status {
	if pod.Name == point {
		return fwk.AsStatus(errors.New("sabotaged"))
	}
	return nil
}

func (saboteur) Reserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	return failAt("reserve", pod)
}

func (saboteur) Unreserve(context.Context, fwk.CycleState, *v1.Pod, string) {}

func (saboteur) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if pod.Name == "stalled" {
		return fwk.NewStatus(fwk.Wait), 10 * time.Minute
	}
	return failAt("permit", pod), 0
}

func (saboteur) PreBindPreFlight(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	if strings.HasPrefix(pod.Name, "prebind") {
		return nil, nil
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

func (saboteur) PreBind(_ context.Context, _ fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	return cmp.Or(failAt("prebind", pod), failAt("prebind-on-"+node, pod))
}

func withSaboteur(ports string) string {
	return withPlugin(poolConfig(ports), "Saboteur")
}

func startSabotaged(t *testing.T, ports string) env {
	e := newEnv(t)
	e.node("n1", nil)
	e.scheduleSabotaged(ports)
	return e
}

func (e env) scheduleSabotaged(ports string) {
	e.schedule(withSaboteur(ports), app.WithPlugin("Saboteur", func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return saboteur{}, nil }))
}

// denyBinds has admission refuse every binding of a pod named "bind". While that pod has
// the label "stuck", its status cannot change either, so the scheduler cannot settle the bind.
func (e env) denyBinds() {
	objects, err := testenv.DecodeManifest(strings.NewReader(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: deny}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods/binding, pods/status]}]
  validations:
  - expression: "request.name != 'bind' || request.subResource == 'status' && !oldObject.metadata.?labels.stuck.hasValue()"
    message: sabotaged
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: deny}
spec: {policyName: deny, validationActions: [Deny]}
`))
	e.must(err)
	e.must(testenv.Apply(e.Context(), cluster.Config, objects...))
	e.Cleanup(func() {
		bindings := schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicybindings"}
		e.must(dynamic.NewForConfigOrDie(cluster.Config).Resource(bindings).Delete(context.Background(), "deny", metav1.DeleteOptions{}))
	})
	testenv.Eventually(e, func() error {
		probe := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "bind"}, Target: v1.ObjectReference{Name: "n1"}}
		if err := cluster.Client.CoreV1().Pods(e.namespace).Bind(e.Context(), probe, metav1.CreateOptions{}); !strings.Contains(fmt.Sprint(err), "sabotaged") {
			return fmt.Errorf("the policy is not in effect: %w", err)
		}
		return nil
	})
}

// The failing pod is never deleted and keeps being retried, so this also shows that it starves nobody.
func TestFailureGivesPortsBack(t *testing.T) {
	for _, point := range []string{"reserve", "permit", "prebind", "bind"} {
		t.Run(point, func(t *testing.T) {
			e := startSabotaged(t, "7000")
			if point == "bind" {
				e.denyBinds()
			}
			rollbacks := e.metric("hostports_rollbacks_total")
			failed := e.waits(testenv.WithHostPort(e.pod(point, "p: tcp"), "", 80, v1.ProtocolTCP), "sabotaged")
			if len(failed.Annotations) != 1 || e.metric("hostports_rollbacks_total") == rollbacks {
				t.Errorf("the failed pod has %v, or its rollback was not counted", failed.Annotations)
			}
			e.gets(e.binds(testenv.WithHostPort(e.pod("next", "p: tcp"), "", 80, v1.ProtocolTCP)), 7000)
			e.awaitMetric(0, "hostports_unsettled_binds")
		})
	}
}

func TestUnsettledBindKeepsItsPorts(t *testing.T) {
	e := startSabotaged(t, "7000")
	e.denyBinds()
	stuck := e.pod("bind", "p: tcp")
	stuck.Labels = map[string]string{"stuck": "true"}
	cluster.Create(t, stuck)
	e.awaitMetric(1, "hostports_unsettled_binds")
	next := e.waits(e.pod("next", "p: tcp"), exhausted)

	e.patchPod(stuck, `{"metadata":{"labels":null}}`)
	e.gets(next, 7000)
	e.awaitMetric(0, "hostports_unsettled_binds")
}

func TestReservationHoldsUntilThePodIsDeleted(t *testing.T) {
	e := startSabotaged(t, "7000")
	stalled := cluster.Create(t, e.pod("stalled", "p: tcp+udp"))
	dynamic := e.waits(e.pod("dynamic", "p: tcp"), exhausted)
	static := e.waits(e.static("static", 7000, v1.ProtocolUDP), "already use host port 7000/UDP")
	cluster.Delete(t, stalled)
	e.gets(dynamic, 7000)
	cluster.Bound(t, static)
}

// The event that wakes the preemptor carries an assumed pod, with a request and no record.
func TestPreemptingAReservation(t *testing.T) {
	e := startSabotaged(t, "7000")
	stalled := cluster.Create(t, e.pod("stalled", "p: tcp"))
	cluster.Await(t, stalled, isNominated)
	e.gets(e.binds(e.urgent(e.pod("urgent", "p: tcp"))), 7000)
}
