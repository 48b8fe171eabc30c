package kubectl

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/kubectl/status"
	"hostports.dev/scheduler/test/testenv"
)

// TestInstallation causes one fault after another in one installation.
func TestInstallation(t *testing.T) {
	in := install(t)
	in.finds("Problem/scheduler/NoLeader", "Problem/controller/NoLeader", "Problem/webhook/WebhookDown", "Problem/pools/NoPool")
	config := in.schedulerConfig()
	in.startController()
	in.startScheduler(in.kubeconfigOf("hostport-scheduler"), config)
	in.finds()
	in.findsWith(in.hook)
	t.Log("\n" + in.run(0, "status").says("webhook OK answered a dry run", "default 0% used on 1 node(s)").out)

	for _, step := range []struct {
		name string
		run  func(*installation)
	}{
		{"rights", missingRights}, {"objects", spoiledObjects}, {"scheduler", spoiledScheduler}, {"pods", waitingPods}, {"troubled", troubledPods},
		{"claims", watchedClaims}, {"groups", realGroups}, {"outage", outage}, {"removed", removedParts},
	} {
		if !t.Run(step.name, func(t *testing.T) {
			own := *in
			own.world = world{t, cluster.Namespace(t, nil)}
			step.run(&own)
		}) {
			return
		}
	}

	// Every value that adds or removes a policy, and a scheduler that is not the chart's.
	in.upgrade("--set=scheduler.enabled=false,policies.fencing=false,policies.staticPorts.action=Deny,capacity.enabled=true,claims.enabled=false")
	in.startController()
	in.finds("Problem/scheduler/NoLeader", "Warning/pools/PoolInEphemeralRange")
	in.startScheduler(cluster.Kubeconfig, config)
	checks := in.findsWith(in.hook, "Warning/pools/PoolInEphemeralRange")
	if r := in.run(0, "nodes").says("n1 default"); r.errOut != "" {
		t.Errorf("without the scheduler's ConfigMap, nodes says %s", r.errOut)
	}
	policies := strings.Count(in.helm("get", "manifest", release), "AdmissionPolicy\n")
	guards := checks[slices.IndexFunc(checks, func(c status.Check) bool { return c.Name == "guards" })]
	if want := fmt.Sprintf("%d of %[1]d policies in force", policies); guards.Summary != want {
		t.Errorf("status says %q, and the chart has %d", guards.Summary, policies)
	}

	// A node that masquerades draws no warning if the values ask for that.
	in.patchNode(`{"annotations":{"hostports.dev/forwarding-mode":"masquerade"},"labels":{"hostports.dev/forwarding":null}}`)
	in.upgrade("--set=scheduler.enabled=false,agent.enabled=true,agent.mode=masquerade")
	in.finds("Problem/agents/NoForwarding", "Warning/pools/PoolInEphemeralRange")
	in.upgrade("--set=scheduler.enabled=false,agent.cleanup=true")
	in.deleteCRD("hostportpools")
	in.finds("Warning/agents/CleaningUp", "Warning/agents/Masquerading", "Problem/pools/NoPoolsCRD")
}

func (in *installation) apply(manifest string) {
	in.Helper()
	objects, err := testenv.DecodeManifest(strings.NewReader(strings.ReplaceAll(manifest, "NS", in.namespace)))
	testenv.Must(in, err)
	testenv.Must(in, testenv.Apply(in.Context(), cluster.Config, objects...))
}

func (in *installation) patchNode(metadata string) {
	_, err := cluster.Client.CoreV1().Nodes().Patch(in.Context(), "n1", types.MergePatchType, []byte(`{"metadata":`+metadata+`}`), metav1.PatchOptions{})
	testenv.Must(in, err)
}

func missingRights(in *installation) {
	var all []string
	for _, name := range status.Names() {
		all = append(all, "Unknown/"+name)
	}
	in.findsWith("status --as=nobody", all...)
	in.apply(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: NS}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: NS}, roleRef: {kind: Role, name: tenant}, subjects: [{kind: User, name: tenant}]}`)
	in.findsWith("status --as=tenant", slices.DeleteFunc(all, func(name string) bool { return name == "Unknown/webhook" })...)
	in.Log("\n" + in.run(3, "status --as=tenant").says("Not checked:", "you may not list nodes").out)
}

func spoiledObjects(in *installation) {
	ctx, registration := in.Context(), cluster.Client.AdmissionregistrationV1()
	binding, err := registration.ValidatingAdmissionPolicyBindings().Get(ctx, "fencing.hostports.dev", metav1.GetOptions{})
	testenv.Must(in, err)
	testenv.Must(in, registration.ValidatingAdmissionPolicyBindings().Delete(ctx, binding.Name, metav1.DeleteOptions{}))
	selectNamespaces := func(selector string) {
		_, err := registration.MutatingWebhookConfigurations().Patch(ctx, "zz-hostport-controller", types.JSONPatchType,
			[]byte(`[{"op":"replace","path":"/webhooks/0/namespaceSelector","value":`+selector+`}]`), metav1.PatchOptions{FieldManager: "helm"})
		testenv.Must(in, err)
	}
	selectNamespaces(`{"matchLabels":{"no":"such"}}`)
	in.patchNode(`{"annotations":{"hostports.dev/agent":"lost","hostports.dev/reserved":"many","hostports.dev/forwarding-mode":"masquerade"}}`)
	agents := func(wanted int) {
		_, err := cluster.Client.AppsV1().DaemonSets(releaseNamespace).Patch(ctx, "hostport-agent", types.MergePatchType,
			fmt.Appendf(nil, `{"status":{"desiredNumberScheduled":%d}}`, wanted), metav1.PatchOptions{}, "status")
		testenv.Must(in, err)
	}
	agents(1)
	for _, addon := range []struct{ kind, name, image string }{
		{"DaemonSet", "cilium", "cilium/cilium:v1.16.5"}, {"DaemonSet", "network", "ovn-kubernetes/ovn-kube-ubuntu"},
		{"Deployment", "kube-dns", "k8s-dns-kube-dns:1.23"}, {"Deployment", "balancer", "eks/aws-load-balancer-controller:v2.13"},
	} {
		in.apply(fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: NS}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: %q}]}}}}`, addon.kind, addon.name, addon.image))
	}

	in.finds("Problem/webhook/WebhookBypassed", "Problem/guards/GuardsMissing", "Problem/agents/AgentsNotReady", "Problem/agents/AgentLost", "Warning/agents/Masquerading",
		"Problem/pools/BadNodeAnnotation", "Warning/pools/PoolOnNoNode",
		"Warning/network/Cilium", "Warning/network/OVNKubernetes", "Warning/network/KubeDNS", "Warning/network/AWSLoadBalancerController")

	binding.ResourceVersion, binding.UID = "", ""
	_, err = registration.ValidatingAdmissionPolicyBindings().Create(ctx, binding, metav1.CreateOptions{})
	testenv.Must(in, err)
	testenv.Must(in, cluster.Client.AppsV1().DaemonSets(in.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	testenv.Must(in, cluster.Client.AppsV1().Deployments(in.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	selectNamespaces(`{}`)
	in.patchNode(`{"annotations":null}`)
	agents(0)
	in.finds()
}

func waitingPods(in *installation) {
	in.place("n1", in.pod("big", "a: udp,count=10"))
	cluster.Pending(in, cluster.Create(in, in.pod("late", "a: udp")), "free ports")
	gated := in.pod("gated", "a: udp")
	gated.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/queue"}}
	cluster.Create(in, gated)
	in.finds("Warning/pools/PoolAlmostFull", "Problem/pods/WaitingForPorts")
	in.Log("\n" + in.run(2, "status").says("1 pod(s) wait for host ports", "pod NS/late: 0/1 nodes").out)
	in.findsWith(in.hook, "Warning/pools/PoolAlmostFull", "Warning/pods/WaitingForPorts")
	cluster.Delete(in, in.pod("late"))
}

func watchedClaims(in *installation) {
	in.apply(`---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: NS}, spec: {selector: {name: db}, ports: [{port: 1, targetPort: a}]}}`)
	claims, err := client.New(cluster.Config)
	testenv.Must(in, err)
	db := func() *v1.Pod { return in.pod("db", "a: tcp,keep") }
	number := in.place("n1", db()).Annotations["port.hostports.dev/a"]
	testenv.Eventually(in, func() error {
		_, err := claims.Claims(in.namespace).Get(in.Context(), "db", metav1.GetOptions{})
		return err
	})
	_, next := in.start("list service/db --watch --no-headers")
	expect := func(want ...string) {
		in.Helper()
		for _, line := range want {
			got := next()
			for strings.HasPrefix(got, "MODIFIED") { // a pod may be Terminating for a moment
				got = next()
			}
			if !strings.HasPrefix(got, line) {
				in.Fatalf("got %q, want %q", got, line)
			}
		}
	}
	held, kept := " n1 "+number+"/TCP db a assigned", " n1 "+number+"/TCP db a claimed Away"
	expect("ADDED" + held)
	cluster.Delete(in, db())
	expect("DELETED"+held, "ADDED"+kept)
	in.run(0, "list service/db --pool default --no-headers").prints(kept)
	in.place("n1", db())
	expect("DELETED"+kept, "ADDED"+held)
	cluster.Delete(in, db())
	expect("DELETED"+held, "ADDED"+kept)
	testenv.Must(in, claims.Claims(in.namespace).Delete(in.Context(), "db", metav1.DeleteOptions{}))
	expect("DELETED" + kept)
}

func realGroups(in *installation) {
	job := func(ranks int, request string) string {
		return fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: %s}, spec: {completionMode: Indexed, parallelism: %d, completions: %[2]d,
  template: {metadata: {annotations: {request.hostports.dev/a: %q}}, spec: {hostNetwork: true, restartPolicy: Never, containers: [{name: c, image: i}]}}}}`, in.namespace, ranks, request)
	}
	const led = "tcp,group,leader"
	in.run(0, "explain -f "+in.file("led.yaml", job(30, led))).says("room for 30 of its 30")
	in.run(2, "explain -f "+in.file("all.yaml", job(2, "tcp,group"))).says("room for 1 of its 2")
	in.run(2, "explain -f "+in.file("label.yaml", job(1, "tcp,group=run"))).says("lacks a value for the label run")

	// The Job's controller is not running, so the test makes its pods.
	in.apply(job(3, led))
	made, err := cluster.Client.BatchV1().Jobs(in.namespace).Get(in.Context(), "train", metav1.GetOptions{})
	testenv.Must(in, err)
	rank := func(index int) *v1.Pod {
		pod := in.pod(fmt.Sprint("train-", index), "a: "+led)
		pod.Labels = labels.Merge(made.Spec.Template.Labels, labels.Set{batchv1.JobCompletionIndexAnnotation: fmt.Sprint(index)})
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(made, batchv1.SchemeGroupVersion.WithKind("Job"))}
		return pod
	}
	number := in.place("n1", rank(1)).Annotations["port.hostports.dev/a"]
	squatter := in.place("n1", in.pod("squatter", "a: tcp,port="+number))
	cluster.Pending(in, cluster.Create(in, rank(0)), "group")
	inTheWay := number + "/TCP, the number of the pod's group, is in use: NS/squatter holds " + number
	in.Log("\n" + in.run(2, "explain train-0").says(inTheWay, "Only told: train-1. Waiting: train-0.").out)
	in.run(2, "explain job/train").says(inTheWay, "room for 2 of its 3")
	cluster.Delete(in, squatter)
	cluster.Bound(in, rank(0))
	in.run(0, "explain train-1").says("holds no host ports. It is only told a="+number, "Held by: train-0.")
	in.run(0, "explain job/train").says("room for 3 of its 3", "has a="+number+"/TCP")
	in.Log("\n" + in.run(0, "list").says("train-0 a assigned Assigned Job/train@", "train-1 a told Assigned Job/train@").out)
	in.run(0, "endpoints -o hostport").prints("127.0.0.1:" + number)
}

// outage stops both programs. A Service's pod then goes, and a pod of another namespace gets its port.
func outage(in *installation) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(in, err)
	defer func() { _ = listener.Close() }()
	port := listener.Addr().(*net.TCPAddr).Port
	// An EndpointSlice cannot have a loopback address. Only the node's InternalIP is dialled.
	const podIP = "192.0.2.1"
	in.apply(fmt.Sprintf(`---
{apiVersion: hostports.dev/v1alpha1, kind: HostPortPool, metadata: {name: local}, spec: {ports: "%d-%d"}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: a}]}}`, port-9, port))
	web := func(name, request string) *v1.Pod {
		pod := in.pod(name, request)
		pod.Labels["app"] = "web"
		return in.place("n1", pod)
	}
	first := web("first", fmt.Sprint("a: tcp,pool=local,port=", port))
	cluster.Report(in, first, v1.ConditionTrue, podIP)
	const check = "endpoints service/web --check --type InternalIP --no-headers"
	testenv.Eventually(in, func() error { return in.command(check).Run() })
	in.run(0, check).prints(fmt.Sprintf("first Ready a TCP InternalIP 127.0.0.1:%d open", port))
	second := web("second", fmt.Sprint("a: tcp,pool=local,port=", port-1))

	testenv.Must(in, in.createHookService())
	in.stop(in.controller)
	if err := in.createHookService(); !apierrors.IsInternalError(err) {
		in.Errorf("without a controller, the Service of helm test gives %v", err)
	}
	in.stop(in.scheduler)
	down := []string{"Problem/scheduler/NoLeader", "Problem/controller/NoLeader", "Problem/webhook/WebhookDown", "Warning/pools/PoolInEphemeralRange"}
	other := cluster.Namespace(in, nil)
	intruder := testenv.WithHostPort(testenv.Pod(other, "intruder"), "", int32(port), v1.ProtocolTCP)
	intruder.Spec.NodeName = "n1"
	cluster.Report(in, cluster.Create(in, intruder), v1.ConditionTrue, podIP)
	in.findsWith(in.hook, append(down, "Problem/clashes/Clash", "Problem/endpoints/StaleEndpoint")...)

	cluster.Delete(in, first)
	cluster.Report(in, second, v1.ConditionTrue, podIP)
	leads := "of pod first, which has gone, and it leads to pod " + other + "/intruder"
	in.Log("\n" + in.run(2, "status").says(leads).out)
	in.run(2, check).says(leads).prints(fmt.Sprintf(`
		first  Stale <none> TCP <none>     192.0.2.1:%d   stale       %s/intruder
		second Ready a      TCP InternalIP 127.0.0.1:%d   unpublished <none>`, port, other, port-1))
}
