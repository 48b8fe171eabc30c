//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

const (
	agents      = "app.kubernetes.io/name=hostport-agent"
	schedulers  = "app.kubernetes.io/name=hostport-scheduler"
	controllers = "app.kubernetes.io/name=hostport-controller"
)

// restart replaces all of the chart's pods of one kind.
func restart(t *testing.T, selector string) {
	t.Helper()
	pods := list(t, testenv.ChartNamespace, selector)
	for _, pod := range pods {
		stop(t, pod)
	}
	awaitReady(t, testenv.ChartNamespace, selector, len(pods))
}

func TestAgentRestartLosesNoPacket(t *testing.T) {
	ns := namespace(t)
	pod := start(t, server(ns, "game", podNetwork, "7777", "game: 7777/tcp+udp"))[0]
	check := watchLoss(t, pod, portOf(t, pod, "game"), 7777)
	restart(t, agents)

	// An upgrade, with a pause between the old agent and the new.
	testenv.Must(t, upgrade(`--set=agent.nodeSelector.kubernetes\.io/os=none`))
	awaitReady(t, testenv.ChartNamespace, agents, 0)
	late := cluster.Create(t, server(ns, "late", podNetwork, "7777", "game: 7777/tcp+udp"))
	cluster.Await(t, late, hasCondition(v1.ContainersReady, v1.ConditionTrue, ""))
	late = cluster.Await(t, late, hasCondition(v1.PodReady, v1.ConditionFalse, "ReadinessGatesNotReady"))
	testenv.Must(t, isClosed(nodeOf(late), portOf(t, late, "game")))
	testenv.Must(t, upgrade(`--set=agent.nodeSelector.kubernetes\.io/os=linux`))

	testenv.Must(t, reaches(cluster.Await(t, late, isReady), portOf(t, late, "game"), 7777))
	check()
}

func TestSchedulerRestartKeepsPorts(t *testing.T) {
	ns := namespace(t)
	addPool(t, "e2e", "17000-17001")
	replica := func(name string) *v1.Pod {
		return on(server(ns, name, podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"), workers[0])
	}
	before := start(t, replica("before"))[0]
	check := watchLoss(t, before, portOf(t, before, "game"), 7777)
	restart(t, schedulers)

	after := start(t, replica("after"))[0]
	testenv.Must(t, reaches(after, portOf(t, after, "game"), 7777))
	cluster.Pending(t, cluster.Create(t, replica("extra")), "e2e")
	check()
}

func patchController(t *testing.T, patch string) {
	t.Helper()
	_, err := cluster.Client.AppsV1().Deployments(testenv.ChartNamespace).Patch(context.Background(), "hostport-controller", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testenv.Must(t, err)
}

func TestControllerRolloutRefusesNoPod(t *testing.T) {
	pod, before := server(namespace(t), "game", hostNetwork, "$(HOSTPORT_GAME)", "game: udp"), list(t, testenv.ChartNamespace, controllers)
	finish := repeat(t, 2*packetPace, func() error {
		// A dry run is admitted like any other, and spares the nodes.
		admitted, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(context.Background(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && admitted.Spec.SchedulerName != testenv.SchedulerName {
			return errors.New("a pod went past the webhook")
		}
		return err
	})
	patchController(t, fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": %q}}}}}`, time.Now().Format(time.RFC3339)))
	for _, old := range before {
		awaitGone(t, old)
	}
	awaitReady(t, testenv.ChartNamespace, controllers, len(before))
	creates, err := finish()
	testenv.Must(t, err)
	t.Logf("%d creates, none refused", creates)
}

func TestDeletedTableIsRepaired(t *testing.T) {
	pod := start(t, server(namespace(t), "game", podNetwork, "7777", "game: 7777/tcp+udp"))[0]
	if !onTable(t, pod.Namespace, nodeOf(pod), "delete") {
		t.Fatal("could not delete the agent's table")
	}
	testenv.Eventually(t, func() error { return reaches(pod, portOf(t, pod, "game"), 7777) })
}

func TestCleanup(t *testing.T) {
	pod := start(t, server(namespace(t), "game", podNetwork, "7777", "game: 7777/tcp+udp"))[0]
	node, port := nodeOf(pod), portOf(t, pod, "game")
	hasTable := func() bool { return onTable(t, pod.Namespace, node, "find") }
	if !hasTable() {
		t.Fatal("the agent has no table")
	}

	testenv.Must(t, upgrade("--set=agent.cleanup=true"))
	cluster.Await(t, pod, hasCondition(podports.ForwardedGate, v1.ConditionFalse, "AgentRemoved"))
	testenv.Must(t, isClosed(node, port))
	if hasTable() {
		t.Error("the table remains")
	}
	for _, w := range workers {
		n := getNode(t, w.name)
		if left := fmt.Sprint(n.Labels[nodeconfig.ForwardingLabel], n.Annotations[nodeconfig.ListeningKey]); left != "" {
			t.Errorf("node %s keeps its label or annotation: %s", w.name, left)
		}
	}

	testenv.Must(t, upgrade("--set=agent.cleanup=false"))
	cluster.Await(t, pod, hasCondition(podports.ForwardedGate, v1.ConditionTrue, "Forwarded"))
	testenv.Must(t, reaches(pod, port, 7777))
}
