//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

const (
	hostNetwork = true
	podNetwork  = false
)

// namespace returns a namespace that allows forwarding. Its pods have stopped
// before the next test starts, so their ports are free.
func namespace(t *testing.T) string {
	t.Helper()
	created, err := cluster.Client.CoreV1().Namespaces().Create(t.Context(), &v1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "hostports-e2e-",
		Labels:       map[string]string{podports.AllowForwardingLabel: "true", "pod-security.kubernetes.io/enforce": "privileged"},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	name := created.Name
	t.Cleanup(func() {
		ctx, all := context.Background(), metav1.ListOptions{}
		testenv.Must(t, cluster.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}))
		testenv.Eventually(t, func() error {
			if err := cluster.Client.CoreV1().Pods(name).DeleteCollection(ctx, metav1.DeleteOptions{}, all); err != nil {
				return err
			}
			pods, err := cluster.Client.CoreV1().Pods(name).List(ctx, all)
			if err == nil && len(pods.Items) > 0 {
				err = fmt.Errorf("%d pods remain in %s", len(pods.Items), name)
			}
			return err
		})
	})
	testenv.Eventually(t, func() error {
		_, err := cluster.Client.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return name
}

// server returns a pod that answers on ports, such as "8080" or "$(HOSTPORT_GAME)".
// Each request is "NAME: VALUE". The pod is ready once its last port listens.
func server(namespace, name string, onHost bool, ports string, requests ...string) *v1.Pod {
	pod := testenv.Pod(namespace, name, requests...)
	pod.Labels = map[string]string{"app": name}
	pod.Spec.HostNetwork, pod.Spec.SchedulerName = onHost, ""
	pod.Spec.TerminationGracePeriodSeconds = new(int64(60))
	pod.Spec.AutomountServiceAccountToken = new(false)
	pod.Spec.Containers = []v1.Container{{
		Name:            "main",
		Image:           registry + "/hostport-e2e-server:latest",
		ImagePullPolicy: v1.PullIfNotPresent,
		Args:            []string{ports},
		Env:             []v1.EnvVar{fieldVariable("POD_NAME", "metadata.name")},
	}}
	if last, err := strconv.Atoi(ports[strings.LastIndexAny(ports, ",-")+1:]); err == nil {
		pod.Spec.Containers[0].ReadinessProbe = &v1.Probe{
			ProbeHandler:  v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt(last)}},
			PeriodSeconds: 1, TimeoutSeconds: 5,
		}
	}
	return on(pod, workers...)
}

func fieldVariable(name, path string) v1.EnvVar {
	return v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: path}}}
}

// on confines a pod to these nodes.
func on(pod *v1.Pod, nodes ...worker) *v1.Pod {
	var selector v1.NodeSelector
	for _, node := range nodes {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, v1.NodeSelectorTerm{
			MatchFields: []v1.NodeSelectorRequirement{{Key: "metadata.name", Operator: v1.NodeSelectorOpIn, Values: []string{node.name}}},
		})
	}
	pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &selector}}
	return pod
}

// start creates the pods and returns them once all are ready.
func start(t *testing.T, pods ...*v1.Pod) []*v1.Pod {
	t.Helper()
	for _, pod := range pods {
		cluster.Create(t, pod)
	}
	var live []*v1.Pod
	for _, pod := range pods {
		live = append(live, cluster.Await(t, pod, isReady))
	}
	return live
}

// deploy runs the pod as a Deployment on each worker, and returns the replicas once all are ready.
func deploy(t *testing.T, pod *v1.Pod, perNode int) []*v1.Pod {
	t.Helper()
	for i, node := range workers {
		labels := map[string]string{"app": pod.Name, "worker": strconv.Itoa(i)}
		_, err := cluster.Client.AppsV1().Deployments(pod.Namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "-" + labels["worker"]},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(perNode)),
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations}, Spec: on(pod, node).Spec},
			},
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	return awaitReady(t, pod.Namespace, "app="+pod.Name, perNode*len(workers))
}

// templateOf returns what a workload needs to make copies of a pod.
func templateOf(pod *v1.Pod) (*metav1.LabelSelector, v1.PodTemplateSpec) {
	return &metav1.LabelSelector{MatchLabels: pod.Labels}, v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

// awaitReady returns the selected pods once there are count, all ready.
func awaitReady(t *testing.T, namespace, selector string, count int) (pods []*v1.Pod) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if pods = list(t, namespace, selector); len(pods) != count {
			return fmt.Errorf("%d pods have %s, want %d", len(pods), selector, count)
		}
		for _, pod := range pods {
			if err := isReady(pod); err != nil {
				return err
			}
		}
		return nil
	})
	return pods
}

func list(t *testing.T, namespace, selector string) (pods []*v1.Pod) {
	t.Helper()
	found, err := cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	testenv.Must(t, err)
	for _, pod := range found.Items {
		pods = append(pods, &pod)
	}
	return pods
}

// stop starts a graceful deletion.
func stop(t *testing.T, pod *v1.Pod) {
	t.Helper()
	testenv.Must(t, cluster.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
}

func awaitGone(t *testing.T, pod *v1.Pod) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if slices.ContainsFunc(list(t, pod.Namespace, ""), func(p *v1.Pod) bool { return p.UID == pod.UID }) {
			return fmt.Errorf("pod %s is still there", pod.Name)
		}
		return nil
	})
}

func isReady(pod *v1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return fmt.Errorf("pod %s is terminating", pod.Name)
	}
	return hasCondition(v1.PodReady, v1.ConditionTrue, "")(pod)
}

func hasCondition(kind v1.PodConditionType, status v1.ConditionStatus, reason string) func(*v1.Pod) error {
	return func(pod *v1.Pod) error {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
			return c.Type == kind && c.Status == status && c.Reason == reason
		}) {
			return fmt.Errorf("pod %s lacks %s=%s %s: %+v %+v", pod.Name, kind, status, reason, pod.Status.Conditions, pod.Status.ContainerStatuses)
		}
		return nil
	}
}

// addPool creates a HostPortPool that is deleted with the test.
func addPool(t *testing.T, name, ports string) {
	t.Helper()
	pools := ours.Pools()
	_, err := pools.Create(t.Context(), &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Ports: ports}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pools.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

func getNode(t *testing.T, name string) *v1.Node {
	t.Helper()
	node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	testenv.Must(t, err)
	return node
}

// cordon closes a node to new pods until uncordon is called, or the test ends.
func cordon(t *testing.T, node worker) (uncordon func()) {
	t.Helper()
	set := func(value string) {
		_, err := cluster.Client.CoreV1().Nodes().Patch(context.Background(), node.name, types.MergePatchType, []byte(`{"spec": {"unschedulable": `+value+`}}`), metav1.PatchOptions{})
		testenv.Must(t, err)
	}
	set("true")
	uncordon = func() { set("null") }
	t.Cleanup(uncordon)
	return uncordon
}

// onTable has the test server "find" or "delete" the agent's table on a node, and reports whether it could.
func onTable(t *testing.T, namespace string, node worker, action string) bool {
	t.Helper()
	pod := server(namespace, "", hostNetwork, action+"-table")
	pod.GenerateName, pod.Spec.RestartPolicy = action+"-table-", v1.RestartPolicyNever
	pod.Spec.Containers[0].SecurityContext = &v1.SecurityContext{RunAsUser: new(int64(0)), Capabilities: &v1.Capabilities{Add: []v1.Capability{"NET_ADMIN"}}}
	done := cluster.Await(t, cluster.Create(t, on(pod, node)), func(pod *v1.Pod) error {
		if !podports.Finished(pod) {
			return fmt.Errorf("pod %s is %s", pod.Name, pod.Status.Phase)
		}
		return nil
	})
	return done.Status.Phase == v1.PodSucceeded
}
