package kubectl

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/kubectl"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/test/testenv"
)

func template(request string) string {
	return `{metadata: {name: new, annotations: {request.hostports.dev/a: "` + request + `"}}, spec: {schedulerName: hostport-scheduler, hostNetwork: true, containers: [{name: c, image: i}]}}`
}

func podManifest(request string) string {
	return "apiVersion: v1\nkind: Pod\n" + strings.Replace(strings.TrimSuffix(template(request)[1:], "}"), ", spec:", "\nspec:", 1) + "\n"
}

func TestExplain(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("fragmented", nil)
	w.node("reserved", nil, nodeconfig.ReservedKey+"=80")
	w.node("taken", nil)
	w.place("fragmented", w.pod("small", "a: udp,port=7003", "b: udp,port=7006,count=2", "c: tcp,port=7000"))
	w.place("taken", testenv.WithHostPort(w.pod("web"), "", 80, v1.ProtocolTCP))
	big := cluster.Pending(t, cluster.Create(t, testenv.WithHostPort(w.pod("big", "a: udp,count=4"), "", 80, v1.ProtocolTCP)), "0/3")
	w.run(2, "explain big").says(w.tidy(`
		pod/big in namespace NS:
		NODE       FITS IN-THE-WAY
		fragmented No   pool "default" has 7 of 10 ports free for UDP, at most 3 in a row: NS/small holds 7006-7007/UDP, NS/small holds 7003/UDP
		reserved   No   80/TCP is withheld by annotation hostports.dev/reserved
		taken      No   80/TCP is in use: NS/web holds 80/TCP
		The ports fit on 0 of 3 nodes: 1 node(s) already use host port 80/TCP`), "The scheduler last said: 0/3 nodes are available")
	w.run(0, "explain pod/small").says("The pod is bound to fragmented, and holds a=7003/UDP, b=7006-7007/UDP, c=7000/TCP.")
	w.run(1, "explain missing").says(`pods "missing" not found`)
	w.run(1, "explain").says("-f FILE")
	cluster.Delete(t, big)

	stray := w.pod("stray", "a: tcp")
	stray.Spec.SchedulerName = "other"
	cluster.Create(t, stray)
	w.run(2, "explain stray").says(`set spec.schedulerName to "hostport-scheduler"`)
	pinned := w.pod("pinned", "a: tcp")
	pinned.Spec.NodeName = "taken"
	cluster.Create(t, pinned)
	w.run(2, "explain pinned").says("without its requests being answered")

	nominee := w.pod("nominee", "a: tcp,count=10")
	nominee.Spec.SchedulerName = "other"
	w.setStatus(cluster.Create(t, nominee), func(s *v1.PodStatus) { s.NominatedNodeName = "taken" })
	w.run(0, "explain -f "+w.file("pod.yaml", podManifest("tcp"))).says("taken Yes", "fit on 3 of 3")
}

// Each case nominates a pod to the only node. A second pod is explained and then
// created, and both explain and the scheduler must give the same, expected answer.
func TestNomineesCountAsInScheduler(t *testing.T) {
	w := worldOf(t, testenv.Config(smallPools)+"- schedulerName: plain\n")
	w.node("n1", nil)
	const ours, wholePool = testenv.SchedulerName, "tcp,count=10"
	for _, c := range []struct {
		name, scheduler, request string
		keepsStatic, keepsPool   bool
	}{
		{"ours", ours, wholePool, true, true},
		{"unknown pool", ours, "tcp,pool=deleted", true, false},
		{"invalid request", ours, "tcpp", true, false},
		{"profile without the plugin", "plain", wholePool, true, false},
		{"another scheduler", "other", wholePool, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := world{t, cluster.Namespace(t, nil)}
			// A gate keeps the scheduler from trying the nominee, which would clear its nomination.
			nominee := testenv.WithHostPort(w.pod("nominee", "a: "+c.request), "", 80, v1.ProtocolTCP)
			nominee.Spec.SchedulerName, nominee.Spec.SchedulingGates = c.scheduler, []v1.PodSchedulingGate{{Name: "example.com/held"}}
			w.setStatus(cluster.Create(t, nominee), func(s *v1.PodStatus) { s.NominatedNodeName = "n1" })

			agree := func(pod *v1.Pod, refused bool, reason string) {
				pod.APIVersion, pod.Kind = "v1", "Pod"
				manifest, err := yaml.Marshal(pod)
				testenv.Must(t, err)
				if line := "explain -f " + w.file("pod.yaml", string(manifest)); refused {
					w.run(2, line).says("n1 No room is kept for the nominated NS/nominee", reason)
					cluster.Pending(t, cluster.Create(t, pod), reason)
				} else {
					w.run(0, line).says("n1 Yes")
					cluster.Bound(t, cluster.Create(t, pod))
				}
				cluster.Delete(t, pod)
			}
			agree(testenv.WithHostPort(w.pod("static"), "", 80, v1.ProtocolTCP), c.keepsStatic, "already use host port 80/TCP")
			agree(w.pod("request", "a: tcp"), c.keepsPool, "enough free ports")
		})
	}
}

func TestProfileWithMultiPointAlone(t *testing.T) {
	withBind := func(bind string) string {
		return strings.Replace(testenv.Config(smallPools), `"bind":{"enabled":[{"name":"HostPorts"}]}`, "bind: "+bind, 1)
	}
	w := worldOf(t, withBind("{disabled: [{name: DefaultBinder}]}"))
	w.node("n1", nil)
	w.place("n1", w.pod("first", "a: tcp,port=7000"))
	w.run(2, "explain -f "+w.file("pod.yaml", podManifest("tcp,port=7000"))).says("7000/TCP is in use: NS/first holds 7000/TCP")
	w.run(1, "nodes --scheduler-config "+w.file("config.yaml", withBind("{}"))).says("HostPorts comes after DefaultBinder")
}

func TestExplainReadsWhatApplyReads(t *testing.T) {
	w := world{t, cluster.Namespace(t, nil)}
	w.storeConfig(metav1.NamespaceSystem, testenv.Config(smallPools))
	w.node("n1", nil)
	w.node("n2", nil, nodeconfig.ReservedKey+"=7000,9033")
	const request, verdict = "tcp,port=7000", "The ports fit on 1 of 2 nodes: 1 node(s) have reserved host port 7000/TCP."
	pod := podManifest(request)
	asJSON, err := yaml.YAMLToJSON([]byte(pod))
	testenv.Must(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pod)
	testenv.Must(t, err)
	workload := func(version, kind, spec string) string {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: w}\nspec: %s\n", version, kind, strings.ReplaceAll(spec, "TEMPLATE", template(request)))
	}
	for name, manifest := range map[string]string{
		"JSON":       string(asJSON),
		"Windows":    "\ufeff" + strings.ReplaceAll(pod, "\n", "\r\n"),
		"UTF-16":     utf16,
		"documents":  "---\n# nothing\n---\napiVersion: v1\nkind: Service\nmetadata: {name: s}\n---\n" + pod,
		"List":       `{"apiVersion": "v1", "kind": "List", "items": [` + string(asJSON) + `]}`,
		"Deployment": strings.Replace(workload("apps/v1", "Deployment", "{selector: {matchLabels: {a: b}}, template: TEMPLATE}"), "name: new", "labels: {a: b}", 1),
		"CronJob":    strings.Replace(workload("batch/v1", "CronJob", "{schedule: '@daily', jobTemplate: {spec: {template: TEMPLATE}}}"), "hostNetwork", "restartPolicy: Never, hostNetwork", 1),
		"custom":     workload("example.com/v1", "Training", "{roles: [{template: TEMPLATE}, {template: TEMPLATE}]}"),
	} {
		t.Run(name, func(t *testing.T) {
			world{t, w.namespace}.run(0, "explain -f "+w.file("in.yaml", manifest)).says(verdict)
		})
	}
	dir := filepath.Dir(w.file("pod.yaml", pod))
	w.run(0, "explain -R -f "+dir).says(verdict)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [pod.yaml]\nnamePrefix: my-\n"), 0o600))
	w.run(0, "explain -k "+dir).says("pod/my-new", verdict)
	stdin := w.command("explain -f -")
	stdin.Stdin = strings.NewReader(pod)
	w.finish(0, stdin).says(verdict)

	edited := func(want int, pairs ...string) result {
		t.Helper()
		return w.run(want, "explain -f "+w.file("in.yaml", strings.NewReplacer(pairs...).Replace(podManifest("tcp"))))
	}
	edited(0, "image: i", "image: i, ports: [{containerPort: 9033}]").says("9033/TCP (hostNetwork makes every containerPort a host port)")
	edited(0, "hostNetwork", "nodeSelector: {kubernetes.io/hostname: n1}, hostNetwork").says("n2 No the pod's nodeSelector or affinity does not match")
	edited(2, "hostNetwork", "hostnetwork").says(`unknown field "spec.hostnetwork"`, "label it hostports.dev/allow-forwarding=true")
	edited(0, "hostNetwork: true,", "", "apiVersion: v1\n", "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+w.namespace+", labels: {hostports.dev/allow-forwarding: 'true'}}\n---\napiVersion: v1\n")
	edited(2, "schedulerName: hostport-scheduler,", "").says(`scheduler "default-scheduler" does not answer requests`)
	edited(1, `"tcp"`, "8080").says("annotations of type string")
	edited(1, "name: new", "name: new, namespace: other").says(`is in namespace "other"`)
	edited(1, "kind: Pod", "kind: [").says("in.yaml")
	edited(2, "metadata: {", "metadata:\nmisplaced: {").says(`unknown field "misplaced"`, "kubectl apply would be refused")
	edited(1, "kind: Pod", "kind: pod").says(`Kubernetes has no kind "pod" in "v1"`)
	w.run(1, "explain -f "+w.file("in.yaml", workload("apps/v2", "DaemonSet", "{template: TEMPLATE}"))).says(`no kind "DaemonSet" in "apps/v2"`)
	edited(2, "image: i", "image: i, ports: [{containerPort: 70000}]").says("kubectl apply would be refused", "must be between 1 and 65535")
	w.run(2, "explain -f "+w.file("in.yaml", strings.Replace(workload("apps/v1", "Deployment", "{template: {spec: {containers: []}}}"), "name: w", "name: w, annotations: {request.hostports.dev/a: tcp}", 1))).
		says("move it to the pod template's", "asks for no host ports")

	pods, err := cluster.Client.CoreV1().Pods(w.namespace).List(t.Context(), metav1.ListOptions{})
	if testenv.Must(t, err); len(pods.Items) > 0 {
		t.Errorf("the dry runs created %d pods", len(pods.Items))
	}
}

// Each pod is explained and then created: the scheduler must do as was foretold.
func TestExplainAgreesWithScheduler(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", nil, "role=media", nodeconfig.ListeningKey+"=7004")
	w.node("n2", nil, nodeconfig.ReservedKey+"=7001,10000")
	random := rand.New(rand.NewPCG(1, 2))
	verdicts := map[kubectl.Verdict]int{}
	for i := range 25 {
		protocol := []string{"tcp", "udp", "tcp+udp"}[random.IntN(3)]
		request := protocol + []string{
			fmt.Sprintf(",count=%d,align=%d", 1+random.IntN(5), 1+random.IntN(2)),
			fmt.Sprintf(",port=%d", 7000+random.IntN(10)),
			fmt.Sprintf(",pool=media,count=%d", 20+random.IntN(40)),
		}[random.IntN(3)]
		cmd := w.command("explain -o json -f " + w.file("pod.yaml", podManifest(request)))
		out, _ := cmd.Output() // the verdict is in the output too
		e := items[kubectl.Explanation](result{world: w, out: string(out)})[0]
		verdicts[e.Fits]++
		pod := cluster.Create(t, w.pod(fmt.Sprint("pod-", i), "a: "+request))
		if e.Fits == kubectl.No {
			_, refusals, _ := strings.Cut(strings.TrimSuffix(e.Message, "."), "nodes: ")
			for refusal := range strings.SplitSeq(refusals, ", ") {
				cluster.Pending(t, pod, refusal)
			}
			cluster.Delete(t, pod)
			continue
		}
		node := cluster.Bound(t, pod).Spec.NodeName
		for _, fit := range e.Nodes {
			if fit.Node == node && fit.Fits != kubectl.Yes {
				t.Errorf("%s was bound to %s, of which explain said %+v", request, node, fit)
			}
		}
	}
	if verdicts[kubectl.Yes] < 5 || verdicts[kubectl.No] < 5 {
		t.Errorf("the verdicts %v are too one-sided to show agreement", verdicts)
	}
}
