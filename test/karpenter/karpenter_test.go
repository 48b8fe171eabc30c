//go:build e2e && linux

// Package karpenter has a real Karpenter add and remove nodes for ports. Its kwok provider
// makes Node objects with nothing behind them, so the test stands in for their kubelets.
package karpenter

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// Karpenter listens on every address.
func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

// The NodeOverlay is the one in docs/capacity.md, with this pool's size.
const objects = `
apiVersion: hostports.dev/v1alpha1
kind: HostPortPool
metadata: {name: media}
spec: {ports: "10000-10199"}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: media-ports}
spec:
  requirements: [{key: karpenter.sh/nodepool, operator: In, values: [media]}]
  capacity: {udp.hostports.dev/media: "200"}
---
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: media}
spec:
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 1s, budgets: [{nodes: 100%}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
`

type rig struct {
	*testing.T
	*testenv.Cluster
}

func (r rig) apply(manifest string) {
	decoded, err := testenv.DecodeManifest(strings.NewReader(manifest))
	testenv.Must(r, err)
	testenv.Eventually(r, func() error { return testenv.Apply(r.Context(), r.Config, decoded...) })
}

func (r rig) startKarpenter() {
	module, err := exec.Command("go", "list", "-C", filepath.Join(testenv.Root(), "hack", "karpenter"), "-m", "-f", "{{.Dir}}", "sigs.k8s.io/karpenter").Output()
	testenv.Must(r, err)
	for _, dir := range []string{"pkg/apis/crds", "kwok/apis/crds"} {
		files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), dir, "*.yaml"))
		for _, file := range files {
			crd, err := os.ReadFile(file)
			testenv.Must(r, err)
			r.apply(string(crd))
		}
	}
	r.apply(objects)
	r.Setenv("KUBECONFIG", r.Kubeconfig)
	testenv.Run(r, controlplane.Command{filepath.Join(testenv.Root(), "bin", "karpenter")}, "--disable-leader-election", "--feature-gates=NodeOverlay=true")
}

// standInForKubelets reports each node as ready and each bound pod as running. The next round repeats a write that fails.
func (r rig) standInForKubelets(ctx context.Context) {
	core := r.Client.CoreV1()
	nodes, _ := core.Nodes().List(ctx, metav1.ListOptions{})
	for _, node := range nodes.Items {
		if len(node.Status.Conditions) == 0 {
			_, _ = core.Nodes().PatchStatus(ctx, node.Name, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}],"addresses":[{"type":"InternalIP","address":"192.0.2.1"}]}}`))
		}
	}
	pods, _ := core.Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending,spec.nodeName!="})
	for _, pod := range pods.Items {
		_, _ = core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
	}
}

// settle returns the pods once so many are bound, and the cluster has so many nodes.
func (r rig) settle(pods, nodes int) (bound []v1.Pod) {
	r.Helper()
	testenv.Eventually(r, func() error {
		podList, err := r.Client.CoreV1().Pods(metav1.NamespaceDefault).List(r.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		testenv.Must(r, err)
		nodeList, err := r.Client.CoreV1().Nodes().List(r.Context(), metav1.ListOptions{})
		testenv.Must(r, err)
		if bound = podList.Items; len(bound) != pods || len(nodeList.Items) != nodes {
			return fmt.Errorf("%d pods are bound on %d nodes, want %d on %d", len(bound), len(nodeList.Items), pods, nodes)
		}
		return nil
	})
	return bound
}

func (r rig) scale(replicas int) {
	_, err := r.Client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Patch(r.Context(), "media", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
	testenv.Must(r, err)
}

// Each node has CPU for dozens of these pods, and ports for two.
func TestKarpenter(t *testing.T) {
	r := rig{t, testenv.New(t, controlplane.Options{})}
	r.Install(t, "--set=capacity.enabled=true,controller.replicas=0,scheduler.replicas=0")
	r.RunInstalledScheduler(t)
	r.RunInstalledController(t)
	r.RunControllerManager(t, "replicaset")
	r.startKarpenter()
	go wait.UntilWithContext(t.Context(), r.standInForKubelets, 200*time.Millisecond)

	pod, labels := testenv.Pod("", "", "rtp: udp,count=100,pool=media"), map[string]string{"app": "media"}
	_, err := r.Client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(t.Context(), &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "media"}, Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	first := r.settle(2, 1)[0].Spec.NodeName

	t.Log("A third pod waits only for ports, and gets a new node.")
	r.scale(3)
	three := r.settle(3, 2)
	if added := slices.IndexFunc(three, func(pod v1.Pod) bool { return pod.Spec.NodeName != first }); added < 0 || three[added].Annotations["port.hostports.dev/rtp"] == "" {
		t.Fatalf("no pod has ports on the new node: %v", three)
	}

	t.Log("Consolidation considers both nodes, and keeps them.")
	budget := 10
	testenv.Eventually(t, func() error {
		// Karpenter passes over a node that it has just added, and looks again after five minutes or a change of the NodePool.
		time.Sleep(time.Second)
		budget++
		testenv.Must(t, r.Client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/apis/karpenter.sh/v1/nodepools/media").
			Body(fmt.Appendf(nil, `{"spec":{"disruption":{"budgets":[{"nodes":"%d"}]}}}`, budget)).Do(t.Context()).Error())
		events, err := r.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Unconsolidatable,involvedObject.kind=Node"})
		kept := sets.New[string]()
		for _, event := range events.Items {
			kept.Insert(event.InvolvedObject.Name)
		}
		if err == nil && kept.Len() < 2 {
			return fmt.Errorf("only %v are said to be unconsolidatable", sets.List(kept))
		}
		return err
	})
	for i, pod := range r.settle(3, 2) {
		if pod.UID != three[i].UID {
			t.Errorf("pod %s was evicted", three[i].Name)
		}
	}

	t.Log("With one pod on each node, there is room, and it removes one.")
	r.scale(2) // which removes a pod from the node that has two
	r.settle(2, 1)
}
