package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/test/testenv"
)

func TestDaemonSetHasNetAdminAlone(t *testing.T) {
	daemonSet, err := cluster.Client.AppsV1().DaemonSets(testenv.ChartNamespace).Get(t.Context(), forwarding.AgentName, metav1.GetOptions{})
	testenv.Must(t, err)
	pod := daemonSet.Spec.Template.Spec
	if diff := cmp.Diff(&v1.SecurityContext{
		Capabilities:             &v1.Capabilities{Add: []v1.Capability{"NET_ADMIN"}, Drop: []v1.Capability{"ALL"}},
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
	}, pod.Containers[0].SecurityContext); diff != "" {
		t.Error(diff)
	}
	if pod.HostPID || pod.HostIPC || len(pod.Volumes) > 0 {
		t.Errorf("the agent has more of the host than its network: %+v", pod)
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
