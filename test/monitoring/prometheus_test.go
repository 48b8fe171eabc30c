//go:build e2e && linux

package monitoring

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

func TestRules(t *testing.T) {
	promtool := testenv.Program(t, "promtool")[0]
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", alertsFile}, {"test", "rules", ruleTestsFile}} {
		if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}

// TestPrometheus has a real Prometheus scrape two schedulers, a controller and an agent, first
// in good health and then through one failure after another.
func TestPrometheus(t *testing.T) {
	r := newRig(t)
	node := testenv.Node("n1")
	node.Status.NodeInfo.BootID = "first"
	r.AddNode(t, node)
	namespace := r.Namespace(t, map[string]string{podports.AllowForwardingLabel: "true"})
	agent := r.startAgent()

	t.Log("No replica leads, because something else holds the lease.")
	r.apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: hostport-scheduler, namespace: kube-system}, spec: {holderIdentity: other, leaseDurationSeconds: 3600}}`)
	leader := r.RunInstalledScheduler(t, "--secure-port="+leaderPort)
	awaitData(t, `hostports_unsettled_binds{instance="leader"}`)
	awaitAlerts(t, "HostPortSchedulerHasNoLeader")

	t.Log("One replica leads, one stands by, and a pod's port is forwarded.")
	_, err := r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(t.Context(), release, types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	pod := testenv.Pod(namespace, "forwarded", "game: 7777/udp")
	pod.Spec.HostNetwork = false
	r.Bound(t, r.Create(t, pod))
	r.RunInstalledScheduler(t, "--secure-port="+standbyPort)
	_, err = r.Client.CoreV1().Pods(namespace).Patch(t.Context(), pod.Name, types.MergePatchType, []byte(`{"status":{"podIP":"10.0.0.2","podIPs":[{"ip":"10.0.0.2"}]}}`), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	awaitData(t, `hostports_agent_forwarded_ports{protocol="UDP"} == 1`)
	awaitData(t, `hostports_pool_used_ports{protocol="UDP"} == 1`)
	awaitData(t, `sum(up) == 4`)
	awaitAlerts(t)
	t.Run("every query of the dashboard has data", checkDashboard)
	t.Run("the rule tests use real series", checkRuleTestInput)

	t.Log("A claim keeps all of a pool for a pod that is away.")
	r.apply(`{apiVersion: hostports.dev/v1alpha1, kind: HostPortPool, metadata: {name: night}, spec: {ports: "19000-19003"}}`)
	hog := r.Bound(t, r.Create(t, testenv.Pod(namespace, "hog", "p: tcp,count=4,pool=night,keep")))
	r.Delete(t, hog)
	awaitData(t, `hostports_controller_claims{state="away"} == 1`)
	awaitAlerts(t, "HostPortPoolAlmostFull", "HostPortPoolExhausted")
	r.remove("/apis/hostports.dev/v1alpha1/namespaces", namespace, "hostportclaims", hog.Name)
	awaitAlerts(t)

	t.Log("A new leader has every bind refused.")
	_, err = r.Client.RbacV1().ClusterRoles().Patch(t.Context(), release, types.JSONPatchType, r.withoutBinding(), metav1.PatchOptions{})
	testenv.Must(t, err)
	testenv.Must(t, leader.Signal(syscall.SIGTERM))
	<-leader.Done
	refused := r.Create(t, testenv.Pod(namespace, "refused", "game: udp"))
	// The former standby exports this once it leads, though it has assigned nothing.
	awaitData(t, `hostports_assignments_total{instance="standby"} == 0`)
	awaitAlerts(t, "HostPortBindsFailing")
	r.Delete(t, refused)

	t.Log("The node reboots, and its agent does not come back.")
	agent.Stop()
	_, err = r.Client.CoreV1().Nodes().PatchStatus(t.Context(), node.Name, []byte(`{"status":{"nodeInfo":{"bootID":"second"}}}`))
	testenv.Must(t, err)
	awaitData(t, `ALERTS{alertname="HostPortAgentLost"}`)
	awaitData(t, `ALERTS{alertname="HostPortAgentDown", node="n1"}`)

	t.Log("The CRDs are deleted.")
	const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	r.remove(crds, "hostportpools.hostports.dev")
	r.Create(t, testenv.Pod(namespace, "waiting", "game: udp"))
	awaitData(t, `ALERTS{alertname="HostPortPoolSourceFailing", reason="no_crd"}`)
	awaitData(t, `ALERTS{alertname="HostPortPodsWaiting", reason="pools_unavailable"}`)
	r.remove(crds, "hostportpoolsummaries.hostports.dev")
	awaitData(t, `ALERTS{alertname="HostPortPoolSummaryStale"}`)

	t.Log("The controller stops.")
	r.controller.Shutdown()
	awaitData(t, `ALERTS{alertname="HostPortControllerDown"}`)
	awaitData(t, `ALERTS{alertname="HostPortWebhookDown"}`)
}

// remove deletes the object at a path of the API.
func (r rig) remove(path ...string) {
	testenv.Must(r.t, r.Client.Discovery().RESTClient().Delete().AbsPath(path...).Do(r.t.Context()).Error())
}

// withoutBinding returns a patch that takes the right to bind pods out of the scheduler's role.
func (r rig) withoutBinding() []byte {
	role, err := r.Client.RbacV1().ClusterRoles().Get(r.t.Context(), release, metav1.GetOptions{})
	testenv.Must(r.t, err)
	i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/binding") })
	return fmt.Appendf(nil, `[{"op":"remove","path":"/rules/%d"}]`, i)
}

func checkDashboard(t *testing.T) {
	type dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	d := load[dashboard](t, filepath.Join(testenv.ChartDir(), "files", "dashboard.json"))
	all, one := []string{"$__rate_interval", "1m"}, []string{"$__rate_interval", "1m"}
	for _, variable := range d.Templating.List {
		if variable.Type == "query" {
			// label_values is Grafana's own function.
			call := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			all = append(all, "$"+variable.Name, variable.AllValue)
			one = append(one, "$"+variable.Name, awaitData(t, fmt.Sprintf(`%s{%s!=""}`, call[1], call[2]))[0].Labels[call[2]])
		}
	}
	queries := 0
	for _, panel := range d.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			awaitData(t, strings.NewReplacer(all...).Replace(target.Expr))
			awaitData(t, strings.NewReplacer(one...).Replace(target.Expr))
			queries++
		}
	}
	if t.Logf("%d queries", queries); queries == 0 {
		t.Error("the dashboard is empty")
	}
}

// checkRuleTestInput checks that the process in each role exports the series that the
// rule tests give it, with the same label names, and the same values where those are fixed.
func checkRuleTestInput(t *testing.T) {
	for _, test := range load[ruleTests](t, ruleTestsFile).Tests {
		for _, input := range test.Input {
			name, _, _ := strings.Cut(input.Series, "{")
			labels := map[string]string{"__name__": name}
			for _, match := range regexp.MustCompile(`(\w+)="(.*?)"`).FindAllStringSubmatch(input.Series, -1) {
				labels[match[1]] = match[2]
			}
			role, _, _ := strings.Cut(labels["instance"], "-")
			scraped := awaitData(t, fmt.Sprintf(`%s{instance=%q, reason=%q, protocol=%q}`, name, role, labels["reason"], labels["protocol"]))[0]
			if got := slices.Sorted(maps.Keys(scraped.Labels)); !slices.Equal(got, slices.Sorted(maps.Keys(labels))) {
				t.Errorf("%s: the real series has the labels %v", input.Series, got)
			}
		}
	}
}
