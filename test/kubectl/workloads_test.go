package kubectl

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/kubectl"
	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// installed gives the test a cluster of its own, with the chart, its scheduler and controller, and the controllers of workloads.
func installed(t *testing.T, pools string) testenv.Controller {
	shared := cluster
	cluster = testenv.New(t, controlplane.Options{})
	t.Cleanup(func() { cluster = shared })
	cluster.Install(t, "--set=poolSource=Config,scheduler.replicas=0", "--set-json=pools="+pools)
	controller := cluster.RunInstalledController(t)
	cluster.RunInstalledScheduler(t)
	cluster.RunControllerManager(t, "deployment,replicaset,replicationcontroller,statefulset,daemonset,job", "--kube-api-qps=500")
	w := world{t, cluster.Namespace(t, nil)}
	w.node("first", nil)
	cluster.Delete(t, w.place("first", w.pod("leader-is-up", "a: tcp")))
	testenv.Must(t, cluster.Client.CoreV1().Nodes().Delete(t.Context(), "first", metav1.DeleteOptions{}))
	return controller
}

// workloadOf returns a manifest. Its pods have this request, unless it is empty, and more fields in their container.
func workloadOf(kind, name string, replicas int, request, container string) string {
	annotations := ""
	if request != "" {
		annotations = fmt.Sprintf("request.hostports.dev/a: %q", request)
	}
	version, spec, restart := "apps/v1", fmt.Sprintf("replicas: %d, selector: {matchLabels: {app: %s}}", replicas, name), "Always"
	switch kind {
	case "DaemonSet":
		spec = fmt.Sprintf("selector: {matchLabels: {app: %s}}", name)
	case "StatefulSet":
		spec += ", podManagementPolicy: Parallel"
	case "ReplicationController":
		version, spec = "v1", fmt.Sprint("replicas: ", replicas)
	case "Job":
		version, spec, restart = "batch/v1", fmt.Sprintf("parallelism: %d, completions: %d", replicas+2, replicas), "Never"
	}
	scheduler := "" // a pod with a request gets ours from admission
	if request == "" {
		scheduler = "schedulerName: hostport-scheduler, "
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s, template: {metadata: {labels: {app: %[3]s}, annotations: {%[5]s}}, "+
		"spec: {%srestartPolicy: %s, hostNetwork: true, containers: [{name: c, image: i, %s}]}}}\n", version, kind, name, spec, annotations, scheduler, restart, container)
}

// apply returns how many of the workload's pods are bound, once the scheduler has dealt with all that it wants.
func (w world) apply(manifest string, pods int) (bound int) {
	w.Helper()
	objects, err := testenv.DecodeManifest(strings.NewReader(manifest))
	testenv.Must(w, err)
	objects[0].SetNamespace(w.namespace)
	testenv.Must(w, testenv.Apply(w.Context(), cluster.Config, objects...))
	testenv.Eventually(w, func() error {
		list, err := cluster.Client.CoreV1().Pods(w.namespace).List(w.Context(), metav1.ListOptions{LabelSelector: "app=" + objects[0].GetName()})
		testenv.Must(w, err)
		settled := slices.DeleteFunc(list.Items, func(pod v1.Pod) bool { return pod.Spec.NodeName == "" && testenv.WhyPending(&pod) == "" })
		if len(settled) != pods {
			return fmt.Errorf("%d of %d pods have been tried", len(settled), pods)
		}
		bound = len(slices.DeleteFunc(settled, func(pod v1.Pod) bool { return pod.Spec.NodeName == "" }))
		return nil
	})
	return bound
}

func TestExplainWorkloads(t *testing.T) {
	controller := installed(t, `[{"name":"default","ports":"7000-7011"}]`)
	const fixed = "ports: [{name: http, containerPort: 9926}]"
	run := func(name string, test func(w world, explain func(int, string) result)) {
		t.Run(name, func(t *testing.T) {
			// Each case has nodes of its own, which go with it.
			w := world{t, cluster.Namespace(t, map[string]string{podports.AllowForwardingLabel: "true"})}
			for i := range 3 {
				w.node(fmt.Sprint(w.namespace, "-", i), nil)
			}
			t.Cleanup(func() { removeWorkloads(w) })
			test(w, func(code int, manifest string) result {
				t.Helper()
				return w.run(code, "explain -f "+w.file("in.yaml", manifest))
			})
		})
	}

	run("a user who may only read gets the same answers", func(w world, explain func(int, string) result) {
		name, rbac := metav1.ObjectMeta{Name: "reader"}, cluster.Client.RbacV1()
		all := []string{"*"}
		_, err := rbac.ClusterRoles().Create(w.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: all, Resources: all, Verbs: []string{"get", "list"}}}}, metav1.CreateOptions{})
		testenv.Must(w, err)
		_, err = rbac.ClusterRoleBindings().Create(w.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name.Name}}}, metav1.CreateOptions{})
		testenv.Must(w, err)
		testenv.Eventually(w, func() error { return w.command("list --as reader").Run() })

		for manifest, code := range map[string]int{
			workloadOf("Deployment", "many", 4, "", fixed):                                 2,
			workloadOf("Deployment", "large", 4, "tcp,count=13", ""):                       2,
			workloadOf("Deployment", "freed", 4, "tcp,replaces=http,env=PORT", fixed):      0,
			workloadOf("Job", "probed", 1, "tcp", "livenessProbe: {tcpSocket: {port: a}}"): 0,
		} {
			w.run(code, "explain --as reader -f "+w.file("in.yaml", manifest)).says("only the rules for host ports are checked").prints(explain(code, manifest).out)
		}
		refused := workloadOf("Deployment", "probed", 1, "udp", "livenessProbe: {tcpSocket: {port: a}}")
		explain(2, refused).says("that request lacks TCP")
		w.run(2, "explain --as reader -f "+w.file("in.yaml", refused)).says("that request lacks TCP")
	})

	run("the advised annotations free a workload", func(w world, explain func(int, string) result) {
		const service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 9926}]}}\n"
		manifest := workloadOf("Deployment", "web", 5, "", fixed+", env: [{name: LISTEN, value: ':9926'}], livenessProbe: {httpGet: {port: 8081}}") + service
		for _, a := range items[kubectl.Explanation](w.run(2, "explain -o json -f "+w.file("in.yaml", manifest)))[0].Advice.Annotations {
			entry := fmt.Sprintf("%s: %q, ", a.Key, a.Value)
			if a.Service == "" {
				manifest = strings.Replace(manifest, "annotations: {", "annotations: {"+entry, 1)
			} else {
				manifest = strings.Replace(manifest, "Service, metadata: {", "Service, metadata: {annotations: {"+entry+"}, ", 1)
			}
		}
		if r := explain(0, manifest).says("room for 5 of its 5"); r.errOut != "" || strings.Contains(r.out, "STANDS-IN") {
			w.Errorf("something is left in\n%s%s%s", manifest, r.out, r.errOut)
		}
		workload, _, _ := strings.Cut(manifest, "---")
		if bound := w.apply(workload, 5); bound != 5 {
			w.Errorf("%d of 5 pods are bound to the three nodes", bound)
		}
	})

	run("a pod waits for the node of its claim", func(w world, _ func(int, string) result) {
		first := cluster.Bound(w, cluster.Create(w, w.pod("db", "a: tcp,keep")))
		home := first.Spec.NodeName
		ours, err := client.New(cluster.Config)
		testenv.Must(w, err)
		testenv.Eventually(w, func() error {
			_, err := ours.Claims(w.namespace).Get(w.Context(), "db", metav1.GetOptions{})
			return err
		})
		_, err = cluster.Client.CoreV1().Nodes().Patch(w.Context(), home, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
		testenv.Must(w, err)
		cluster.Delete(w.T, first)
		w.run(0, "list").says("db a claimed Away")
		w.run(0, "nodes "+home).says("8% 1 11")

		second := cluster.Create(w, w.pod("db", "a: tcp,keep"))
		cluster.Pending(w, second, "the node of the pod's HostPortClaim")
		w.run(2, "explain db").says("No the pod waits for node "+w.tidy(home), "kubectl delete hostportclaim --namespace NS db")
		testenv.Must(w, ours.Claims(w.namespace).Delete(w.Context(), "db", metav1.DeleteOptions{}))
		if cluster.Bound(w, second).Spec.NodeName == home {
			w.Error("the pod is on the cordoned node")
		}
	})

	run("a DaemonSet of another scheduler meets an assigned port", func(w world, explain func(int, string) result) {
		w.place(w.namespace+"-0", w.pod("holder", "a: tcp,port=7000"))
		daemons := strings.Replace(workloadOf("DaemonSet", "d", 0, "", "ports: [{containerPort: 7000}]"), "hostport-scheduler", "other", 1)
		w.explains("-f "+w.file("in.yaml", daemons), "there is room on 2 of those 3")
		explain(2, daemons).says("NS/holder holds 7000/TCP")
	})

	run("admission has the last word", func(w world, explain func(int, string) result) {
		plain := strings.Replace(podManifest("tcp"), "schedulerName: hostport-scheduler, ", "", 1)
		if r := explain(0, plain).says("fit on 3 of 3", "Not checked: CPU"); r.errOut != "" {
			w.Errorf("a valid pod gets %q", r.errOut)
		}
		explain(2, strings.Replace(podManifest("tcp"), "hostport-scheduler", "volcano", 1)).says("kubectl apply would be refused", "set schedulerName to hostport-scheduler")
		explain(0, workloadOf("Deployment", "sfu", 4, "tcp,replaces=http,env=PORT", fixed)).says("There is room for 4 of its 4 pods.")
		explain(0, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+w.namespace+"}\n---\n"+workloadOf("Job", "j", 2, "tcp", "")).says("room for 2 of its 2")
		w.run(0, "explain -n absent -f "+w.file("in.yaml", workloadOf("Deployment", "sfu", 4, "tcp,replaces=http,env=PORT", fixed))).says("only the rules for host ports are checked", "room for 4 of its 4")
		namesake := workloadOf("Deployment", "sfu", 4, "tcp,replaces=a", "ports: [{name: a, containerPort: 9926}]")
		if r := w.run(0, "explain -n absent -f "+w.file("in.yaml", namesake)); strings.Contains(r.errOut, "declared port of that name") {
			w.Errorf("a request that replaces the port of its own name gets %q", r.errOut)
		}

		_, err := cluster.Client.CoreV1().Namespaces().Patch(w.Context(), w.namespace, types.MergePatchType, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`), metav1.PatchOptions{})
		testenv.Must(w, err)
		w.explains("-f "+w.file("in.yaml", workloadOf("Deployment", "d", 1, "tcp", "")), "Its pods would be refused")
	})

	run("a fixed port", func(w world, explain func(int, string) result) {
		r := explain(2, workloadOf("Deployment", "sfu", 4, "udp,count=2", fixed)).says("There is room for 3 of its 4 pods.")
		if strings.Count(r.errOut, "add replaces=9926") != 1 {
			w.Errorf("want one warning, got %q", r.errOut)
		}
		explain(2, workloadOf("DaemonSet", "a", 0, "", fixed)+"---\n"+workloadOf("DaemonSet", "b", 0, "", fixed)).says("NS/a holds 9926/TCP (planned)")
		other := w.place(w.namespace+"-0", testenv.WithHostPort(w.pod("other"), "", 9926, v1.ProtocolTCP))
		explain(2, workloadOf("DaemonSet", "exporter", 0, "", fixed)).says("A DaemonSet needs every node that it selects, and there is room on 2 of those 3.")
		cluster.Delete(w.T, other)
	})

	run("a workload that is running", func(w world, explain func(int, string) result) {
		daemons, deployment := workloadOf("DaemonSet", "exporter", 0, "", fixed), workloadOf("Deployment", "full", 3, "udp,count=12", "")
		w.apply(daemons, 3)
		w.apply(deployment, 3)
		explain(0, daemons).says("room for 3 of its 3")
		w.run(0, "explain daemonset/exporter").says("room for 3 of its 3")
		explain(0, strings.Replace(daemons, "image: i", "image: j", 1)).says("room for 3 of its 3")
		explain(2, strings.NewReplacer("image: i", "image: j", "spec: {selector", "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, selector").Replace(daemons)).says("would stall")
		explain(0, deployment).says("It wants 3 pod(s), and has them")
		explain(2, strings.Replace(deployment, "replicas: 3", "replicas: 4", 1)).says("room for 3 of its 4")
		explain(2, strings.Replace(deployment, "image: i", "image: j", 1)).says("The rollout would stall")
		explain(0, strings.NewReplacer("image: i", "image: j", "replicas: 3", "replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 1}}").Replace(deployment))

		w.apply(strings.Replace(deployment, "image: i", "image: j", 1), 4)
		w.explains("deployment/full", "The rollout would stall")
	})

	run("the mistakes of what is running", func(w world, _ func(int, string) result) {
		w.apply(workloadOf("StatefulSet", "db", 1, "tcp", "livenessProbe: {tcpSocket: {port: typo}}"), 1)
		for _, subject := range []string{"statefulset/db", "db-0"} {
			if r := w.run(0, "explain "+subject); !strings.Contains(r.errOut, "can never reach it") {
				w.Errorf("%s gets the warnings %q", subject, r.errOut)
			}
		}
	})

	run("a full quota stops only a workload that needs another pod", func(w world, _ func(int, string) result) {
		w.apply(workloadOf("DaemonSet", "exporter", 0, "tcp", ""), 3)
		w.apply(workloadOf("Deployment", "web", 1, "tcp", ""), 1)
		four := v1.ResourceList{v1.ResourcePods: resource.MustParse("4")}
		quotas := cluster.Client.CoreV1().ResourceQuotas(w.namespace)
		quota, err := quotas.Create(w.Context(), &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: v1.ResourceQuotaSpec{Hard: four}}, metav1.CreateOptions{})
		testenv.Must(w, err)
		quota.Status = v1.ResourceQuotaStatus{Hard: four, Used: four}
		_, err = quotas.UpdateStatus(w.Context(), quota, metav1.UpdateOptions{})
		testenv.Must(w, err)
		w.explains("-f "+w.file("more.yaml", workloadOf("Deployment", "web", 2, "tcp", "")), "exceeded quota")
		testenv.Eventually(w, func() error { return w.command("explain daemonset/exporter").Run() })
		w.run(0, "explain deployment/web")
	})

	// Each workload is explained and then applied, and so is a larger size of it once it runs.
	// Its controller and the scheduler must do as was foretold.
	random, verdicts := rand.New(rand.NewPCG(3, 4)), map[kubectl.Verdict]int{}
	for round := range 6 {
		run(fmt.Sprint("random cluster ", round), func(w world, _ func(int, string) result) {
			for i := range random.IntN(3) {
				w.node(fmt.Sprint(w.namespace, "-more-", i), nil, nodeconfig.ReservedKey+"="+fmt.Sprint(7000+random.IntN(12), ",9926"), nodeconfig.PoolPrefix+"default=7000-"+fmt.Sprint(7003+random.IntN(9)))
			}
			_, err := cluster.Client.CoreV1().Nodes().Patch(w.Context(), w.namespace+"-0", types.MergePatchType,
				[]byte([]string{`{}`, `{"spec":{"unschedulable":true}}`, `{"spec":{"taints":[{"key":"k","effect":"NoSchedule"}]}}`}[round%3]), metav1.PatchOptions{})
			testenv.Must(w, err)
			for i := range 6 {
				kind := []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "ReplicationController"}[(round+i)%6]
				request := []string{"tcp", "udp", "tcp+udp"}[random.IntN(3)] + []string{"", ",count=2", ",count=4,align=2", fmt.Sprint(",port=", 7000+random.IntN(12))}[random.IntN(4)]
				container, network := []string{"", "", fixed}[random.IntN(3)], []string{"hostNetwork: true", "hostNetwork: false"}[random.IntN(2)]
				sizes := []int{1 + random.IntN(5)}
				if kind != "Job" && kind != "DaemonSet" {
					sizes = append(sizes, sizes[0]+1+random.IntN(3))
				}
				for _, replicas := range sizes {
					manifest := strings.Replace(workloadOf(kind, fmt.Sprint("w", i), replicas, request, container), "hostNetwork: true", network, 1)
					out, _ := w.command("explain -o json -f " + w.file("in.yaml", manifest)).Output() // the verdict is in the output too
					e := items[kubectl.Explanation](result{world: w, out: string(out)})[0]
					verdicts[e.Fits]++
					if bound := w.apply(manifest, e.Pods); bound != e.Room || (e.Fits == kubectl.Yes) != (bound == e.Pods) {
						w.Errorf("%d pods were bound, and explain said %+v of\n%s", bound, e, manifest)
					}
				}
			}
		})
	}
	if t.Log(verdicts); verdicts[kubectl.Yes] < 8 || verdicts[kubectl.No] < 8 {
		t.Error("the verdicts are too one-sided to show agreement")
	}

	run("the controller is down", func(_ world, explain func(int, string) result) {
		controller.Shutdown()
		const down = "would be refused: the controller that admits pods with requests does not answer"
		explain(2, podManifest("tcp")).says(down)
		explain(2, workloadOf("Deployment", "web", 1, "tcp,replaces=http", fixed)).says("Its pods "+down, "fit on 3 of 3")
		explain(0, workloadOf("Deployment", "plain", 1, "", fixed))
	})
}

// explains waits until explain says something, whatever its exit code.
func (w world) explains(arguments, want string) {
	w.Helper()
	testenv.Eventually(w, func() error {
		if out, _ := w.command("explain " + arguments).Output(); !strings.Contains(string(out), want) {
			return fmt.Errorf("want %q in:\n%s", want, out)
		}
		return nil
	})
}

// removeWorkloads deletes the namespace's workloads, so that nothing replaces its pods.
func removeWorkloads(w world) {
	for _, resources := range []string{
		"/apis/apps/v1/%s/deployments", "/apis/apps/v1/%s/replicasets", "/apis/apps/v1/%s/statefulsets", "/apis/apps/v1/%s/daemonsets",
		"/apis/batch/v1/%s/jobs", "/api/v1/%s/replicationcontrollers",
	} {
		testenv.Must(w, cluster.Client.CoreV1().RESTClient().Delete().AbsPath(fmt.Sprintf(resources, "namespaces/"+w.namespace)).
			Param("propagationPolicy", string(metav1.DeletePropagationBackground)).Do(context.Background()).Error())
	}
}
