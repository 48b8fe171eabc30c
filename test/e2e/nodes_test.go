//go:build e2e && lifecycle

package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// The pool is just large enough for all the pods on one node, and both nodes
// start with numbers from it, so a pod that moves cannot simply keep its number.
func TestDrainedNode(t *testing.T) {
	const replicas = 4
	ns, drained, other := namespace(t), workers[0], workers[1]
	addPool(t, "e2e", "17000-17004")
	template := func(name string) (*metav1.LabelSelector, v1.PodTemplateSpec) {
		return templateOf(server(ns, name, podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"))
	}
	daemons := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "daemon"}}
	daemons.Spec.Selector, daemons.Spec.Template = template("daemon")
	_, err := cluster.Client.AppsV1().DaemonSets(ns).Create(t.Context(), daemons, metav1.CreateOptions{})
	testenv.Must(t, err)
	staying := awaitReady(t, ns, "app=daemon", len(workers))

	fleet := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas))}}
	fleet.Spec.Selector, fleet.Spec.Template = template("fleet")
	fleet.Spec.Template.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.DoNotSchedule, NodeTaintsPolicy: new(v1.NodeInclusionPolicyHonor), LabelSelector: fleet.Spec.Selector},
	}
	_, err = cluster.Client.AppsV1().Deployments(ns).Create(t.Context(), fleet, metav1.CreateOptions{})
	testenv.Must(t, err)
	var leaving []*v1.Pod
	for _, pod := range awaitReady(t, ns, "app=fleet", replicas) {
		if pod.Spec.NodeName == drained.name {
			leaving = append(leaving, pod)
		} else {
			staying = append(staying, pod)
		}
	}
	if len(leaving) != replicas/2 {
		t.Fatalf("%d pods are on the node to drain, want %d", len(leaving), replicas/2)
	}
	var checks []func()
	for _, pod := range staying {
		checks = append(checks, watchLoss(t, pod, portOf(t, pod, "game"), 7777))
	}

	cordon(t, drained)
	kubectl(t, "drain", drained.name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=3m")

	// Each pod answers under its own name, so no two of them share a port.
	for _, pod := range awaitReady(t, ns, "app=fleet", replicas) {
		if pod.Spec.NodeName != other.name {
			t.Errorf("pod %s is on %s", pod.Name, pod.Spec.NodeName)
		}
		testenv.Must(t, answers(t, pod))
	}
	for _, pod := range leaving {
		testenv.Eventually(t, func() error { return isClosed(drained, portOf(t, pod, "game")) })
	}
	for i, pod := range staying {
		cluster.Await(t, pod, keepsItsPorts(pod))
		checks[i]()
	}
}

// A restart takes the node's rules, and gives its pods new sandboxes and addresses.
func TestRestartedNode(t *testing.T) {
	ns, node := namespace(t), workers[1]
	addPool(t, "e2e", "17000-17003")
	forwarded := func(name string) *v1.Pod {
		return on(server(ns, name, podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"), node)
	}
	pods := start(t, forwarded("first"), forwarded("second"), on(server(ns, "on-host", hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp,pool=e2e"), node))

	restartNode(t, node.name)
	for _, before := range pods {
		cluster.Await(t, before, func(pod *v1.Pod) error {
			if pod.Status.ContainerStatuses[0].RestartCount == 0 {
				return fmt.Errorf("pod %s has not restarted", pod.Name)
			}
			return nil
		})
		pod := cluster.Await(t, before, keepsItsPorts(before))
		testenv.Eventually(t, func() error { return answers(t, pod) })
	}

	testenv.Must(t, answers(t, start(t, forwarded("last"))[0]))
	cluster.Pending(t, cluster.Create(t, forwarded("extra")), "e2e")
}
