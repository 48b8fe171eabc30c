package kubectl

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// template has the request a, unless that is empty, and more fields in its container.
func template(request, container string) string {
	if request != "" {
		request = fmt.Sprintf("request.hostports.dev/a: %q", request)
	}
	return "metadata: {name: db-0, labels: {name: db}, annotations: {" + request + "}}, spec: {hostNetwork: true, containers: [{name: c, image: i, " + container + "}]}"
}

func pod(request, container string) string {
	return "---\n{apiVersion: v1, kind: Pod, " + template(request, container) + "}\n"
}

func workloadNamedDB(kind string, replicas int, request, container string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %s, metadata: {name: db}, spec: {replicas: %d, selector: {matchLabels: {name: db}}, template: {%s}}}\n", kind, replicas, template(request, container))
}

const fixedPort = "ports: [{name: http, containerPort: 8080}]"

func TestAdmissionWithoutADryRun(t *testing.T) {
	with := func(arg string) func(*rig) {
		return func(r *rig) {
			c := &r.objects["deployments"][0].(*appsv1.Deployment).Spec.Template.Spec.Containers[0]
			c.Args = append(c.Args, arg)
		}
	}
	const probed = "livenessProbe: {tcpSocket: {port: a}}"
	runCommands(t, []commandCase{
		{name: "replaces is carried out", manifest: workloadNamedDB("Deployment", 8, "tcp,replaces=http,env=PORT", fixedPort), says: []string{"only the rules for host ports are checked", "room for 8 of its 8"}},
		{name: "replicas that do not fit", manifest: workloadNamedDB("Deployment", 3, "tcp", fixedPort), code: ExitNo, says: []string{"add replaces=8080", "room for 2 of its 3"}},
		{name: "a bad request is said once", manifest: pod("tcpp", ""), code: ExitNo, says: []string{`Admission would refuse it: annotation "request.hostports.dev/a": "tcpp" is not a protocol`}, omits: []string{"invalid host port request"}},
		{name: "keep in a Deployment", manifest: workloadNamedDB("Deployment", 1, "tcp,keep", ""), says: []string{"use a StatefulSet"}},
		{name: "a probe", manifest: pod("tcp", probed), omits: []string{"never reach"}},
		{name: "probes are off", prepare: with("--probes=false"), manifest: pod("tcp,replaces=http", probed+", "+fixedPort), code: ExitNo, says: []string{"probes.enabled", "fit on 2 of 2"}},
		{name: "claims are limited", prepare: with("--claim-max-away-ports=1"), manifest: pod("tcp,count=2,keep", ""), code: ExitNo, says: []string{"a namespace may keep 1"}},
		{name: "capacity is on", prepare: with("--capacity"), manifest: pod("tcp", ""), code: ExitNo, says: []string{"has not advertised tcp.hostports.dev/default"}},
		{name: "many pools are advertised on demand", manifest: pod("tcp", ""), prepare: func(r *rig) {
			with("--capacity")(r)
			for i := range resources.ManyPools {
				r.add("hostportpools", &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: v1alpha1.PoolSpec{Ports: fmt.Sprint(100 + i)}})
			}
		}},
		{name: "static ports are denied", prepare: with("--static-ports=Deny"), manifest: pod("", "ports: [{containerPort: 7001}]"), code: ExitNo, says: []string{"7001 is inside the pool default"}},
		{name: "another release's arguments", prepare: with("--static-ports=Newer"), manifest: pod("tcp", ""), code: ExitError, says: []string{"use the plugin of the installed release"}},
		{name: "the settings are unseen", prepare: func(r *rig) { r.tenant = []string{"deployments"} }, manifest: pod("tcp", probed), says: []string{"the chart's default values", "fit on 2 of 2"}},
	})
}

func TestDryRunFails(t *testing.T) {
	failing := func(webhook string) func(*rig) {
		return func(r *rig) {
			r.onPodCreate = apierrors.NewInternalError(errors.New(`failed calling webhook "` + webhook + `": connection refused`))
		}
	}
	const down = "would be refused: the controller that admits pods with requests does not answer"
	custom := "---\n{apiVersion: example.com/v1, kind: Fleet, metadata: {name: f}, spec: {template: {" + template("tcp", "") + "}}}"
	runCommands(t, []commandCase{
		{name: "a pod", prepare: failing("pods.hostports.dev"), manifest: pod("tcp,replaces=http", fixedPort), code: ExitNo, says: []string{down, "fit on 2 of 2"}},
		{name: "a workload", prepare: failing("pods.hostports.dev"), manifest: workloadNamedDB("Deployment", 1, "tcp", ""), code: ExitNo, says: []string{"Its pods " + down}},
		{name: "a custom resource", prepare: failing("pods.hostports.dev"), manifest: custom, code: ExitNo, says: []string{"Its pods " + down}},
		{name: "another webhook", prepare: failing("mesh.example.com"), manifest: pod("tcp", ""), code: ExitError, says: []string{"mesh.example.com"}, omits: []string{down}},
	})
}

func TestWaitForTheClaimsNode(t *testing.T) {
	away := func(change func(*rig)) func(*rig) {
		return func(r *rig) { r.claim("mine/db-0", 7002, time.Minute); change(r) }
	}
	cordon := func(r *rig) { r.n1().Spec.Unschedulable = true }
	waitedFor := func(waited time.Duration) func(*rig) {
		return away(func(r *rig) {
			cordon(r)
			r.waiting("mine/db-0", "tcp,keep").Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, LastTransitionTime: metav1.NewTime(time.Now().Add(-waited))}}
		})
	}
	keeper, moves := pod("tcp,keep", ""), []string{"n2 Yes"}
	const waits = "Pod db-0 waits up to 10m0s more for node n1, where its HostPortClaim keeps a=7002/TCP, and then takes another. To let it move now: kubectl delete hostportclaim --namespace mine db-0"
	runCommands(t, []commandCase{
		{name: "it goes back", prepare: away(func(*rig) {}), manifest: keeper, says: []string{"n1 Yes", "n2 No the pod waits for node n1", "goes back to node n1"}},
		{name: "the node is drained", prepare: away(cordon), manifest: keeper, code: ExitNo, says: []string{"n1 No the pod does not tolerate node.kubernetes.io/unschedulable", waits}},
		{name: "a StatefulSet", prepare: away(cordon), manifest: workloadNamedDB("StatefulSet", 2, "tcp,keep", ""), code: ExitNo, says: []string{waits}},
		{name: "it has waited a while", prepare: waitedFor(7*time.Minute + 10*time.Second), manifest: keeper, code: ExitNo, says: []string{"waits up to 2m"}},
		{name: "it has waited long enough", prepare: waitedFor(time.Hour), manifest: keeper, says: moves},
		{name: "the node is gone", prepare: away(func(r *rig) { r.objects["nodes"] = r.objects["nodes"][1:] }), manifest: keeper, says: moves},
		{name: "the node is being removed", manifest: keeper, says: moves, prepare: away(func(r *rig) {
			r.n1().Spec.Taints = []v1.Taint{{Key: "karpenter.sh/disrupted", Effect: v1.TaintEffectNoSchedule}}
		})},
		{name: "it has dropped keep", prepare: away(cordon), manifest: pod("tcp", ""), says: moves},
	})
}

func TestWaitingPodOfAnotherScheduler(t *testing.T) {
	waits := func(r *rig) { r.static("other/daemon", "", 7001) }
	runCommands(t, []commandCase{
		{name: "its number", prepare: waits, manifest: pod("tcp,port=7001", ""), code: ExitNo, says: []string{"a waiting pod of another scheduler declares it"}},
		{name: "the whole pool", prepare: waits, manifest: pod("tcp,count=4", ""), code: ExitNo, says: []string{"a waiting pod of another scheduler declares 7001/TCP"}},
		{name: "another protocol", prepare: waits, manifest: pod("udp,count=4", "")},
		{name: "past its namespace's limit", manifest: pod("tcp,count=4", ""), prepare: func(r *rig) {
			for port := range int32(podports.MaxTallied) {
				r.static(fmt.Sprint("other/lower-", port), "", 1+port)
			}
			waits(r)
		}},
		{name: "a kept number", manifest: pod("tcp,count=4,keep", ""), prepare: func(r *rig) { waits(r); r.claim("mine/db-0", 7001, time.Minute) }},
		{name: "a kept number on a node that is gone", manifest: pod("tcp,count=4,keep", ""), code: ExitNo, prepare: func(r *rig) {
			waits(r)
			r.claim("mine/db-0", 7001, time.Minute)
			r.objects["nodes"] = r.objects["nodes"][1:]
		}},
	})
}

func TestReservedPortIsForOtherSchedulers(t *testing.T) {
	reserve, theirs := func(r *rig) { r.n1().Annotations[nodeconfig.ReservedKey] = "8080" }, pod("", fixedPort)
	runCommands(t, []commandCase{
		{name: "theirs", prepare: reserve, manifest: theirs, says: []string{"n1 Yes"}},
		{name: "ours", prepare: reserve, manifest: strings.Replace(theirs, "spec: {", "spec: {schedulerName: hostport-scheduler, ", 1), says: []string{"n1 No 8080/TCP is withheld"}},
	})
}

func TestRenderedChart(t *testing.T) {
	const (
		secret  = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {URL: 'me:hunter2@localhost:8080'}}\n"
		service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {}}, spec: {selector: {name: db}, ports: [{port: 80, targetPort: 8080}]}}\n"
		uses    = fixedPort + ", args: ['--port=8080'], envFrom: [{secretRef: {name: s}}]"
	)
	hidden := []string{"hunter2"}
	broken := func(before, after string) string { return pod("tcp", "") + strings.Replace(secret, before, after, 1) }
	runCommands(t, []commandCase{
		{name: "fixed ports", manifest: workloadNamedDB("Deployment", 3, "", uses) + secret + service, code: ExitNo, omits: hidden, says: []string{
			"room for 2 of its 3", "It has fixed host ports", "8080 container c, args[0] $(HOSTPORT_HTTP) in its place", "variable URL from Secret s",
			"template with:\n request.hostports.dev/http: \"tcp,replaces=8080\"\nAnnotate service/web with:\n hostports.dev/target-ports: \"8080=http\"\n",
		}},
		{name: "nothing is left", manifest: pod("tcp,replaces=http", fixedPort) + strings.Replace(service, "{}", "{hostports.dev/target-ports: 8080=a}", 1), omits: []string{"STANDS-IN", "Annotate"}},
		{name: "a Service is refused", manifest: pod("tcp", "") + strings.Replace(service, "{}", "{hostports.dev/target-ports: a=8080}", 1), code: ExitNo, says: []string{"service/web in namespace mine:", "write NUMBER=REQUEST"}},
		{name: "a misspelt kind", manifest: pod("tcp", "") + strings.Replace(service, "Service", "service", 1), code: ExitError, says: []string{`no kind "service" in "v1"`}},
		{name: "another group's Service", manifest: pod("tcp", "") + "---\n{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: k}, spec: {ports: 1}}"},
		{name: "a Secret without base64", manifest: broken("stringData", "data"), code: ExitError, says: []string{"Secret s: it cannot be read"}, omits: hidden},
		{name: "a Secret without its kind", manifest: broken("kind: Secret,", ""), code: ExitError, says: []string{"'Kind' is missing"}, omits: hidden},
		{name: "a Secret that looks like an alias", manifest: broken("'me:hunter2@localhost:8080'", "*hunter2"), code: ExitError, says: []string{"unknown anchor"}, omits: hidden},
		{name: "a Secret in braces", manifest: broken("'me:hunter2@localhost:8080'", "{{hunter2}}"), code: ExitError, says: []string{"in.yaml"}, omits: hidden},
	})
}
