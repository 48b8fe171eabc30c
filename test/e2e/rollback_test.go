//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

const bindingRefusal = "the test refuses this binding"

// refuseBindings has the API server refuse every Binding for a pod's name, until allow is called.
func refuseBindings(t *testing.T, namespace, name string) (allow func()) {
	t.Helper()
	policy := "refuse-in-" + namespace
	objects, err := testenv.DecodeManifest(strings.NewReader(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding], resourceNames: [%[2]s]}]
  validations: [{expression: "request.namespace != '%[3]s'", message: %[4]s, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, policy, name, namespace, bindingRefusal)))
	testenv.Must(t, err)
	testenv.Must(t, testenv.Apply(t.Context(), cluster.Config, objects...))
	allow = sync.OnceFunc(func() {
		api, ctx := cluster.Client.AdmissionregistrationV1(), context.Background()
		testenv.Must(t, errors.Join(api.ValidatingAdmissionPolicyBindings().Delete(ctx, policy, metav1.DeleteOptions{}),
			api.ValidatingAdmissionPolicies().Delete(ctx, policy, metav1.DeleteOptions{})))
	})
	t.Cleanup(allow)
	testenv.Eventually(t, func() error {
		binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: v1.ObjectReference{Kind: "Node", Name: workers[0].name}}
		err := cluster.Client.CoreV1().Pods(namespace).Bind(t.Context(), binding, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), bindingRefusal) {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})
	return allow
}

// The pool has one port, so the second pod can only get what the first has given back.
func TestRefusedBindingGivesItsPortToAnotherPod(t *testing.T) {
	const port = 17000
	ns := namespace(t)
	addPool(t, "e2e", fmt.Sprint(port))
	replica := func(name string) *v1.Pod {
		return on(server(ns, name, podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"), workers[0])
	}
	allow := refuseBindings(t, ns, "refused")
	refused := cluster.Pending(t, cluster.Create(t, replica("refused")), bindingRefusal)
	testenv.Must(t, isClosed(workers[0], port))

	other := start(t, replica("other"))[0]
	testenv.Must(t, reaches(other, port, 7777))

	allow()
	refused = cluster.Pending(t, refused, "e2e")
	if record, ok := refused.Annotations[podports.RecordKey]; ok {
		t.Errorf("the refused pod has the record %s", record)
	}
	stop(t, other)
	testenv.Must(t, reaches(cluster.Await(t, refused, isReady), port, 7777))
}
