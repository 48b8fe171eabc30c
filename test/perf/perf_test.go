//go:build perf

// Package perf measures the product as the chart installs it, on a real API server
// and etcd, beside a stock cluster. `make bench` runs it. It needs Linux.
package perf

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-base/metrics/testutil"

	"hostports.dev/scheduler/internal/kube/client"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
	"hostports.dev/scheduler/test/testenv"
)

var repeats = flag.Int("repeats", 5, "times that each benchmark measures each variant")

const (
	namespace = metav1.NamespaceDefault
	lease     = "hostport-scheduler"
)

// bench is a cluster whose client is fit for bulk.
type bench struct {
	*testenv.Cluster
	b         *testing.B
	installed bool
	// controller runs on an installed cluster.
	controller testenv.Controller
}

// newStock returns a cluster without the chart.
func newStock(b *testing.B) bench {
	cluster := testenv.New(b, controlplane.Options{})
	config := rest.CopyConfig(cluster.Config)
	config.ContentType, config.WarningHandler = runtime.ContentTypeProtobuf, rest.NoWarnings{}
	cluster.Client = kubernetes.NewForConfigOrDie(config)
	return bench{Cluster: cluster, b: b}
}

// stockKubeconfig returns that of a ServiceAccount with kube-scheduler's roles, as a second scheduler has.
// An administrator would skip authorization and the API server's queues, which every real scheduler passes.
func (c bench) stockKubeconfig() string {
	const account = "stock-scheduler"
	ctx, meta := c.b.Context(), metav1.ObjectMeta{Name: account}
	if _, err := c.Client.CoreV1().ServiceAccounts(testenv.ChartNamespace).Create(ctx, &v1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		testenv.Must(c.b, err)
		leases := rbacv1.PolicyRule{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{lease}, Verbs: []string{"get", "update"}}
		role, err := c.Client.RbacV1().ClusterRoles().Get(ctx, "system:kube-scheduler", metav1.GetOptions{})
		testenv.Must(c.b, err)
		_, err = c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append(role.Rules, leases)}, metav1.CreateOptions{})
		testenv.Must(c.b, err)
		for _, name := range []string{account, "system:volume-scheduler"} {
			_, err = c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{GenerateName: account},
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: testenv.ChartNamespace, Name: account}},
			}, metav1.CreateOptions{})
			testenv.Must(c.b, err)
		}
	}
	return c.KubeconfigOf(c.b, account)
}

// newInstalled returns a cluster on which the chart's defaults are in force.
func newInstalled(b *testing.B) bench { return newInstalledWith(b) }

func newInstalledWith(b *testing.B, flags ...string) bench {
	c := newStock(b)
	c.installed = true
	c.Install(b, flags...)
	c.controller = c.RunInstalledController(b)
	c.controller.AwaitMetrics(b, `working{loop="endpoints"} 1`)
	testenv.Eventually(b, func() error {
		_, err := c.api().Pools().Get(b.Context(), podports.DefaultPool, metav1.GetOptions{})
		return err
	})
	return c
}

// in returns the same cluster, for use in a sub-benchmark.
func (c bench) in(b *testing.B) bench {
	c.b = b
	return c
}

// name is the cluster's part in the name of a result.
func (c bench) name() string {
	if c.installed {
		return "ours"
	}
	return "stock"
}

// scheduler is a running scheduler, and the way to its metrics.
type scheduler struct {
	*controlplane.Process
	config *rest.Config
}

// startScheduler starts ours as the chart does. On a stock cluster it starts the
// unmodified kube-scheduler, with the same name, lease, client rate and log level.
func (c bench) startScheduler() scheduler {
	if c.installed {
		port, err := controlplane.FreePort()
		testenv.Must(c.b, err)
		config := &rest.Config{Host: fmt.Sprint("https://127.0.0.1:", port), BearerToken: c.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
		return scheduler{c.RunInstalledScheduler(c.b, fmt.Sprint("--secure-port=", port)), config}
	}
	program, err := testenv.Tool(".", "kube-scheduler")
	testenv.Must(c.b, err)
	kubeconfig := c.stockKubeconfig()
	return scheduler{Process: testenv.RunScheduler(c.b, program, kubeconfig, fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: true, resourceName: %s}
clientConnection: {qps: 500, burst: 1000, kubeconfig: %q}
profiles: [{schedulerName: %s}]
`, lease, kubeconfig, testenv.SchedulerName), "--v=2")}
}

// runScheduler starts the scheduler, and returns once it has bound a pod. The cluster needs a node.
func (c bench) runScheduler() scheduler {
	started := c.startScheduler()
	c.ordinaryWait()
	return started
}

// awaitIdle returns after two seconds in which the scheduler has used under a twentieth of a core.
func (c bench) awaitIdle(s scheduler) {
	for last := -time.Hour; cpu(c.b, s.Process)-last > 100*time.Millisecond; time.Sleep(2 * time.Second) {
		last = cpu(c.b, s.Process)
	}
}

// ordinaryWait returns how long a new pod without ports takes to be bound, and deletes it.
func (c bench) ordinaryWait() time.Duration {
	pod := testenv.Pod(namespace, "")
	pod.GenerateName = "ordinary-"
	start := time.Now()
	pod = c.Bound(c.b, c.Create(c.b, pod))
	defer c.Delete(c.b, pod)
	return time.Since(start)
}

// cpu returns the processor time that the processes have used so far.
func cpu(b *testing.B, processes ...*controlplane.Process) (total time.Duration) {
	for _, process := range processes {
		proc, err := procfs.NewProc(process.Pid)
		testenv.Must(b, err)
		stat, err := proc.Stat()
		testenv.Must(b, err)
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

// report gives one result of one repeat, as a sub-benchmark of that name.
func report(b *testing.B, name string, repeat int, value float64, unit string) {
	b.Run(fmt.Sprintf("%s/repeat=%d", name, repeat), func(b *testing.B) {
		b.ReportMetric(value, unit)
		b.ReportMetric(0, "ns/op")
	})
}

// metric returns the samples of one metric of the server that config points to.
func (c bench) metric(config *rest.Config, name string) model.Samples {
	text, err := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(c.b.Context())
	testenv.Must(c.b, err)
	metrics := testutil.NewMetrics()
	testenv.Must(c.b, testutil.ParseMetrics(string(text), &metrics))
	return metrics[name]
}

func (c bench) each(n int, do func(ctx context.Context, i int) error) {
	errs := make([]error, n)
	workqueue.ParallelizeUntil(c.b.Context(), 16, n, func(i int) { errs[i] = do(c.b.Context(), i) })
	testenv.Must(c.b, errors.Join(errs...))
}

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }

// addNodes deals the nodes into groups, by the label "group".
func (c bench) addNodes(n, groups int) {
	c.each(n, func(ctx context.Context, i int) error {
		node := testenv.Node(nodeName(i))
		node.Labels["group"] = fmt.Sprint(i % groups)
		_, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		return err
	})
}

func (c bench) addPods(n int, pod func(i int) *v1.Pod) {
	c.each(n, func(ctx context.Context, i int) error {
		_, err := c.Client.CoreV1().Pods(namespace).Create(ctx, pod(i), metav1.CreateOptions{})
		return err
	})
}

func (c bench) api() *client.Client {
	api, err := client.New(c.Config)
	testenv.Must(c.b, err)
	return api
}

// addPools creates pool-0, pool-1 and so on, from port 2000 up. The default pool stays.
func (c bench) addPools(n, portsEach int) {
	pools := c.api().Pools()
	c.each(n, func(ctx context.Context, i int) error {
		first := 2000 + i*portsEach
		_, err := pools.Create(ctx, &v1alpha1.HostPortPool{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pool-", i)},
			Spec:       v1alpha1.PoolSpec{Ports: fmt.Sprint(first, "-", first+portsEach-1)},
		}, metav1.CreateOptions{})
		return err
	})
}

// awaitBound returns once no pod is left without a node. It asks seldom, since asking costs the API server CPU.
func (c bench) awaitBound() {
	testenv.Must(c.b, wait.PollUntilContextTimeout(c.b.Context(), 500*time.Millisecond, 10*time.Minute, true, func(ctx context.Context) (bool, error) {
		unbound, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=", ResourceVersion: "0"})
		return err == nil && len(unbound.Items) == 0, err
	}))
}
