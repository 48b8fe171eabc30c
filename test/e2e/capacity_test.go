//go:build e2e && examples

package e2e

import (
	"fmt"
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/test/testenv"
)

func TestRealCapacityKillsNoPod(t *testing.T) {
	ns, node := namespace(t), workers[0]
	kubectl := func(args ...string) { must(t, "", program("e2e/kubectl", ns, args...)...) }
	pod := func(name, pool string) *v1.Pod {
		return on(server(ns, name, hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp,count=3,pool="+pool), node)
	}
	switchTo := func(enabled bool) {
		testenv.Must(t, upgrade(fmt.Sprint("--set=capacity.enabled=", enabled)))
		testenv.Eventually(t, func() error {
			trial, err := cluster.Client.CoreV1().Pods(ns).Create(t.Context(), pod("trial", "a"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err == nil && (resources.Requested(trial) != nil) != enabled {
				return fmt.Errorf("a pod requests %v", resources.Requested(trial))
			}
			return err
		})
	}
	advertises := func(want map[string]int64) {
		t.Helper()
		testenv.Eventually(t, func() error {
			got := map[string]int64{}
			for name, count := range resources.In(getNode(t, node.name).Status.Allocatable) {
				if pool, _ := resources.PoolOf(name); len(pool) == 1 && name == resources.Names(pool)[0] {
					got[pool] = count
				}
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("the node has %v, want %v", got, want)
			}
			return nil
		})
	}
	var running []*v1.Pod
	// A new kubelet admits the running pods again before any new one, so a new pod that is ready shows that it has.
	survive := func(step, prepare string) {
		t.Helper()
		t.Log(step)
		onNode(t, node.name, nil, "sh", "-c", `pid=$(cat /run/kubelet.pid) && kill -STOP "$pid" && `+prepare+` && kill -KILL "$pid"`)
		start(t, on(server(ns, fmt.Sprintf("after-%x", step[:6]), podNetwork, "7777"), node))
		for _, before := range running {
			if now := cluster.Await(t, before, keepsItsPorts(before)); now.Status.ContainerStatuses[0].ContainerID != before.Status.ContainerStatuses[0].ContainerID {
				t.Fatalf("pod %s was restarted", now.Name)
			}
			testenv.Must(t, reaches(before, portOf(t, before, "game"), portOf(t, before, "game")))
		}
	}

	for name, ports := range map[string]string{"a": "17000-17019", "b": "17100-17119"} {
		must(t, fmt.Sprintf("apiVersion: hostports.dev/v1alpha1\nkind: HostPortPool\nmetadata: {name: %s}\nspec: {ports: %s}", name, ports), program("e2e/kubectl", ns, "create", "-f=-")...)
	}
	running = start(t, pod("earlier", "a"))
	switchTo(true)
	advertises(map[string]int64{"a": 20, "b": 20})
	running = append(running, start(t, pod("first", "a"), pod("second", "a"), pod("third", "b"))...)
	survive("turned on", "true")
	survive("empty device-plugins directory", "rm -f /var/lib/kubelet/device-plugins/*")

	kubectl("patch", "hostportpool/a", "--type=merge", fmt.Sprintf(`--patch={"spec":{"ports":"%d"}}`, portOf(t, running[1], "game")))
	kubectl("delete", "hostportpool/b")
	advertises(map[string]int64{"a": 6})
	survive("shrunk and deleted", "true")

	waiting := cluster.Pending(t, cluster.Create(t, pod("waiting", "c")), "no host port pool is serving")
	switchTo(false)
	advertises(map[string]int64{})
	addPool(t, "c", "17200-17219")
	running = append(running, cluster.Await(t, waiting, isReady))
	advertises(map[string]int64{})
	survive("off again", "true")
	kubectl("delete", "hostportpool/a")
}
