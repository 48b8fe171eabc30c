package integration

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// Package agentcheck tests each rule. This shows that the scheduler runs them.
func TestRebootWithoutAnAgent(t *testing.T) {
	e := newEnv(t)
	e.labelNamespace(podports.AllowForwardingLabel, "true")
	e.node("n1", map[string]string{forwarding.AgentKey: string(forwarding.Running)})
	e.patchNode("n1", `{"metadata": {"labels": {"hostports.dev/forwarding": "true"}}}`)
	e.patchNode("n1", `{"status": {"nodeInfo": {"bootID": "0"}}}`, "status")
	e.schedule(poolConfig("20000-20009"))
	forwarded := func(name string) *v1.Pod {
		pod := e.pod(name, "p: udp")
		pod.Spec.HostNetwork = false
		return pod
	}
	game := e.binds(forwarded("game"))
	e.patchPod(game, `{"status": {"conditions": [{"type": "hostports.dev/forwarded", "status": "True"}]}}`, "status")

	// The check must have seen one boot ID to notice the next, so the node keeps rebooting until it asks.
	boots, lastBoot := 0, time.Time{}
	testenv.Eventually(t, func() error {
		node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), "n1", metav1.GetOptions{})
		if err != nil || forwarding.StateOf(node) != forwarding.Running {
			return err
		}
		if time.Since(lastBoot) > time.Second {
			boots, lastBoot = boots+1, time.Now()
			e.patchNode("n1", fmt.Sprintf(`{"status": {"nodeInfo": {"bootID": "%d"}}}`, boots), "status")
		}
		return errors.New("the scheduler has not asked for the agent")
	})
	cluster.Await(t, game, func(pod *v1.Pod) error {
		if gate := forwarding.Gate(pod); gate.Reason != "AgentLost" {
			return fmt.Errorf("the gate is %v", gate)
		}
		return nil
	})
	e.waits(forwarded("late"), "don't forward host ports")
}
