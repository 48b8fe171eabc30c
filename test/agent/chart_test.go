package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/test/testenv"
)

func rendered(t *testing.T, values, kind string) *unstructured.Unstructured {
	t.Helper()
	objects, err := render(values)
	testenv.Must(t, err)
	return objects[slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind })]
}

func TestDaemonSetHasOnlyWhatItsModeNeeds(t *testing.T) {
	netAdmin := []v1.Capability{"NET_ADMIN"}
	for values, want := range map[string]struct {
		firstArgument string
		capabilities  []v1.Capability
	}{
		"":                   {"--forward=false", nil},
		"agent.enabled=true": {"--node-port-range=30000-32767", netAdmin},
		"agent.enabled=true,agent.reportListeners=false": {"--node-port-range=30000-32767", netAdmin},
		"agent.enabled=true,agent.cleanup=true":          {"cleanup", netAdmin},
		"agent.cleanup=true":                             {"cleanup", netAdmin},
	} {
		t.Run(values, func(t *testing.T) {
			var daemonSet appsv1.DaemonSet
			testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(rendered(t, values, "DaemonSet").Object, &daemonSet))
			pod := daemonSet.Spec.Template.Spec
			user := &v1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault}}
			if want.capabilities != nil {
				user.RunAsNonRoot, user.RunAsUser = nil, new(int64(0))
			}
			if diff := cmp.Diff(want.firstArgument, pod.Containers[0].Args[0]) + cmp.Diff(user, pod.SecurityContext) + cmp.Diff(&v1.SecurityContext{
				Capabilities:             &v1.Capabilities{Add: want.capabilities, Drop: []v1.Capability{"ALL"}},
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
			}, pod.Containers[0].SecurityContext); diff != "" {
				t.Error(diff)
			}
			if pod.HostPID || pod.HostIPC || len(pod.Volumes) > 0 {
				t.Errorf("the agent has more of the host than its network: %+v", pod)
			}
		})
	}
}

func TestAgentCanBeLeftOut(t *testing.T) {
	objects, err := testenv.RenderChart("--set=agent.reportListeners=false")
	testenv.Must(t, err)
	for _, o := range objects {
		if o.GetName() == forwarding.AgentName || o.GetName() == "agent.hostports.dev" {
			t.Errorf("there is a %s %s", o.GetKind(), o.GetName())
		}
	}
}

func TestServerAddsNothingToThePolicy(t *testing.T) {
	var want admissionv1.ValidatingAdmissionPolicy
	testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(rendered(t, "agent.enabled=true", "ValidatingAdmissionPolicy").Object, &want))
	got, err := cluster.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), want.Name, metav1.GetOptions{})
	testenv.Must(t, err)
	if diff := cmp.Diff(want.Spec, got.Spec); diff != "" {
		t.Error(diff)
	}
}

func TestPolicyConfinesWrites(t *testing.T) {
	r, other := newRig(t), newRig(t)
	own, foreign := r.run("own", 20000), other.run("foreign", 20000)
	dryRun := []string{metav1.DryRunAll}
	node := func(client typedv1.CoreV1Interface, name, patch string) error {
		_, err := client.Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	status := func(pod *v1.Pod, patch string) error {
		_, err := r.Client.Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun}, "status")
		return err
	}
	event := func(source v1.EventSource) error {
		_, err := r.Client.Events(r.namespace).Create(t.Context(), &v1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: "event"}, InvolvedObject: v1.ObjectReference{Kind: "Pod", Namespace: r.namespace}, Source: source,
		}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	const (
		label = `{"metadata": {"labels": {"hostports.dev/forwarding": "true"}, "annotations": {"hostports.dev/listening": "22", "hostports.dev/agent": "running"}}}`
		gate  = `{"status": {"conditions": [{"type": "hostports.dev/forwarded", "status": "True"}]}}`

		whose, nodeKeys, podKeys = "only to its own node", "only the label", "only the condition"
	)
	testenv.Eventually(t, func() error {
		if err := node(r.Client, other.NodeName, label); !strings.Contains(fmt.Sprint(err), whose) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})

	testenv.Must(t, node(r.Client, r.NodeName, label))
	testenv.Must(t, status(own, gate))
	testenv.Must(t, event(v1.EventSource{Component: forwarding.AgentName, Host: r.NodeName}))
	for name, test := range map[string]struct {
		err  error
		want string
	}{
		"another node":          {node(r.Client, other.NodeName, label), whose},
		"a token of no pod":     {node(agentClient(t, nil), r.NodeName, label), whose},
		"another node's pod":    {status(foreign, gate), whose},
		"another node's event":  {event(v1.EventSource{Component: forwarding.AgentName, Host: other.NodeName}), whose},
		"the kubelet's event":   {event(v1.EventSource{Component: "kubelet", Host: r.NodeName}), whose},
		"a new label":           {node(r.Client, r.NodeName, `{"metadata": {"labels": {"role": "sfu"}}}`), nodeKeys},
		"removing labels":       {node(r.Client, r.NodeName, `{"metadata": {"labels": null}}`), nodeKeys},
		"the node's address":    {node(r.Client, r.NodeName, `{"metadata": {"annotations": {"hostports.dev/address": "192.0.2.9"}}}`), nodeKeys},
		"a finalizer":           {node(r.Client, r.NodeName, `{"metadata": {"finalizers": ["example.com/hold"]}}`), nodeKeys},
		"cordoning":             {node(r.Client, r.NodeName, `{"spec": {"unschedulable": true}}`), nodeKeys},
		"the pod's record":      {status(own, `{"metadata": {"annotations": {"hostports.dev/assigned": "{}"}}}`), podKeys},
		"the pod's labels":      {status(own, `{"metadata": {"labels": {"app": "web"}}}`), podKeys},
		"the pod's phase":       {status(own, `{"status": {"phase": "Failed"}}`), podKeys},
		"the pod's address":     {status(own, `{"status": {"podIP": "10.0.0.9"}}`), podKeys},
		"the pod's being ready": {status(own, `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`), podKeys},
	} {
		if test.err == nil || !strings.Contains(test.err.Error(), test.want) {
			t.Errorf("%s: got %v, want a refusal with %q", name, test.err, test.want)
		}
	}
}
