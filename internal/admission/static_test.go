package admission_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
)

func static(port int) string {
	return fmt.Sprintf("containers: [{name: c, ports: [{containerPort: 80, hostPort: %d}]}]", port)
}

func takenOn(nodes ...string) option {
	return func(r *admission.Rules) {
		r.Taken = map[string]podports.Holding{}
		for _, node := range nodes {
			r.Taken[node] = podports.Holding{Ports: portset.Span(20000, 1), Protocols: podports.TCP}
		}
	}
}

func TestWarnDenyAndIgnore(t *testing.T) {
	known := withPools(pool("media", " 10000 - 10009, 016000,"), pool("tools", "9000"), pool("wider", "9000-9001"))
	for name, c := range map[string]struct{ requests, spec, want string }{
		"below":               {"", static(9999), ""},
		"first":               {"", static(10000), "host port 10000 is inside the pool media"},
		"last":                {"", static(10009), "the pool media"},
		"above":               {"", static(10010), ""},
		"single":              {"", static(16000), "the pool media"},
		"another pool":        {"", static(9000), "the pool tools"},
		"a pool that idles":   {"", static(9001), ""},
		"hostNetwork":         {"", onHost + "containers: [{name: c, ports: [{containerPort: 10005}]}]", "host port 10005"},
		"only containerPort":  {"", "containers: [{name: c, ports: [{containerPort: 10005}]}]", ""},
		"our scheduler":       {"", "schedulerName: " + ours + ", " + static(10000), ""},
		"ours by its request": {"a: udp,pool=media", static(10000), ""},
		"ours, with nodeName": {"", "schedulerName: " + ours + ", nodeName: node, " + static(10000), "the pool media"},
		"an init container":   {"", plain + ", initContainers: [{name: i, ports: [{containerPort: 80, hostPort: 10000}]}]", "the pool media"},
		"the last of many":    {"", "containers: [" + repeat(2000, "{name: c, ports: [{hostPort: 4%04d}]},") + "{name: c, ports: [{hostPort: 16000}]}]", "host port 16000"},
	} {
		t.Run(name, func(t *testing.T) {
			for action, want := range map[admission.StaticPortAction]struct{ warning, err string }{admission.Warn: {warning: c.want}, admission.Deny: {err: c.want}, admission.Ignore: {}} {
				r := rules(known, takenOn("node"))
				r.StaticPorts = action
				warnings, err := try(t, r, newPod(t, c.requests, c.spec))
				wantError(t, err, want.err)
				wantWarning(t, warnings, want.warning)
			}
		})
	}
}

func TestWorkloadMayTakeAPortThatItsOwnPodStillHas(t *testing.T) {
	pod := newPod(t, "", "nodeSelector: {kubernetes.io/hostname: a}, "+static(20000))
	warnings, err := rules(takenOn("a")).AdmitWorkload(admission.Workload{Kind: "StatefulSet", Pod: pod})
	wantError(t, err, "")
	wantWarning(t, warnings, "on node a, which is the only node")
}

func TestAvoid(t *testing.T) {
	required := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}, "
	}
	field := func(operator, node string) string {
		return "{key: metadata.name, operator: " + operator + ", values: [" + node + "]}"
	}
	const other, zone, handedOver, elsewhere = "schedulerName: other, ", "matchExpressions: [{key: zone, operator: Exists}]", "schedulerName: " + ours + ", ", "on 2 node(s), so this pod cannot run there"
	const initPort = "initContainers: [{name: i, image: i, ports: [{containerPort: 1, hostPort: 20000}]}], "
	notThere := "matchFields: [" + field("NotIn", "a") + "," + field("NotIn", "b") + "]"
	taken, pinned := takenOn("b", "a"), required("{matchFields: ["+field("In", "b")+"]}")
	for name, c := range map[string]struct {
		before, after string
		port          int
		taken         option
		leaderless    bool
		owner         string
		warning, err  string
	}{
		"outside the pools":             {port: 80},
		"inside a pool":                 {port: 20000, after: handedOver},
		"taken":                         {port: 20000, taken: taken, after: handedOver, warning: elsewhere},
		"taken, in a pool that's gone":  {port: 80, taken: taken, after: handedOver, warning: elsewhere},
		"with an init container's port": {port: 20000, taken: taken, before: initPort, after: initPort + required("{"+notThere+"}"), warning: elsewhere},
		"free, with no leader":          {port: 20000, leaderless: true},
		"taken, with no leader":         {port: 20000, taken: taken, leaderless: true, after: required("{" + notThere + "}"), warning: elsewhere},
		"free, in a PodGroup":           {port: 20000, before: "schedulingGroup: {podGroupName: g}, ", after: "schedulingGroup: {podGroupName: g}, "},
		"free, another scheduler":       {port: 20000, before: other, after: other},
		"every term is narrowed": {
			port: 20000, taken: taken, warning: elsewhere,
			before: other + required("{"+zone+"}, {}, {matchFields: ["+field("NotIn", "a")+"]}"),
			after:  other + required("{"+zone+", "+notThere+"}, {}, {"+notThere+"}"),
		},
		"nodeName, free there":    {port: 20000, taken: taken, before: "nodeName: c, ", after: "nodeName: c, "},
		"nodeName, taken there":   {port: 20000, taken: taken, before: "nodeName: a, ", err: "host port 20000/TCP is assigned to another pod on node a"},
		"pinned by affinity":      {port: 20000, taken: taken, owner: "Job", before: pinned, err: "on node b, which is the only node"},
		"a DaemonSet's pod waits": {port: 20000, taken: taken, owner: "DaemonSet", before: pinned, after: handedOver + pinned, warning: elsewhere},
		"one with no leader":      {port: 20000, taken: taken, owner: "DaemonSet", leaderless: true, before: pinned, err: "on node b"},
		"one with nodeName":       {port: 20000, taken: taken, owner: "DaemonSet", before: "nodeName: a, ", err: "on node a"},
		"a hostname selector":     {port: 20000, taken: taken, before: "nodeSelector: {kubernetes.io/hostname: a}, ", err: "on node a"},
		"more terms than can fit": {port: 20000, taken: taken, before: other + required(repeat(10001, "{matchExpressions: [{key: k%d}]},")), err: "too many to exclude"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rules(withPools(pool("default", "20000-29999")), c.taken)
			r.SchedulerLeads = !c.leaderless
			pod := newPod(t, "", c.before+static(c.port))
			if c.owner != "" {
				pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Controller: new(true)}}
			}
			warnings, err := try(t, r, pod)
			wantError(t, err, c.err)
			wantWarning(t, warnings, c.warning)
			if err == nil {
				same[v1.PodSpec](t, "the spec", pod.Spec, newPod(t, "", c.after+static(c.port)).Spec)
				same(t, "the mark", pod.Annotations[podports.HandedOverKey] != "", strings.HasPrefix(c.after, handedOver))
			}
		})
	}
}
