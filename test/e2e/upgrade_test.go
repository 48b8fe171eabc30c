//go:build e2e && lifecycle

package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// The Makefile builds the last release, and loads its images beside today's.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	withoutChart(t)
	kubectl(t, "delete", "crd", "--selector=app.kubernetes.io/part-of=hostport-scheduler")
	releasedChart := filepath.Join(testenv.Root(), "bin", "e2e", "released-chart")
	released, current := appVersion(t, releasedChart), appVersion(t, testenv.ChartDir())
	if released == current {
		t.Fatalf("both charts are version %s, so an upgrade would change no image: raise VERSION", current)
	}
	change := func(version string, args ...string) {
		t.Helper()
		t.Log("helm", args)
		_, err := helm(append(args, "--wait", "--timeout=5m")...)
		testenv.Must(t, err)
		awaitVersion(t, version)
	}
	change(released, "install", "hostport-scheduler", releasedChart, "--set=agent.enabled=true")
	t.Cleanup(func() { testenv.Must(t, uninstall()) })

	ns := namespace(t)
	addPool(t, "e2e", "17000-17019")
	addPool(t, "churn", "17100-17107")
	pods := start(t,
		on(server(ns, "forwarded", podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"), workers[0]),
		on(server(ns, "block", podNetwork, "7777-7786", "game: 7777/tcp+udp,count=10,pool=e2e"), workers[1]),
		on(server(ns, "on-host", hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp"), workers[0]),
	)
	var checks []func()
	for _, pod := range pods {
		testenv.Eventually(t, func() error { return answers(t, pod) })
		checks = append(checks, watchLoss(t, pod, portOf(t, pod, "game"), listensOn(t, pod)))
	}
	finishChurn, service := churn(t, ns), expose(t, ns, "on-host")

	for i, step := range []struct {
		version string
		args    []string
	}{
		{current, []string{"upgrade", "hostport-scheduler", testenv.ChartDir(), "--reuse-values"}},
		{released, []string{"rollback", "hostport-scheduler"}},
		{current, []string{"upgrade", "hostport-scheduler", testenv.ChartDir(), "--set=agent.enabled=true"}},
		{released, []string{"rollback", "hostport-scheduler"}},
	} {
		change(step.version, step.args...)
		if step.version == current {
			reachEach(t, "tcp", workers[0].endpoints(int(service.Spec.Ports[0].NodePort))[0], pods[2])
		} else {
			// This is the command in docs/upgrade.md.
			kubectl(t, "delete", "endpointslices", "--all-namespaces", "--selector", "endpointslice.kubernetes.io/managed-by=controller.hostports.dev")
			testenv.Eventually(t, func() error { return isClosed(workers[0], int(service.Spec.Ports[0].NodePort)) })
		}
		// The new leader reads the pool and the records that the other release left.
		added := start(t, on(server(ns, fmt.Sprint("after-", i), podNetwork, "7777", "game: 7777/tcp+udp,pool=e2e"), workers[i%2]))[0]
		pods = append(pods, added)
		for _, pod := range pods {
			testenv.Must(t, answers(t, cluster.Await(t, pod, keepsItsPorts(pod))))
		}
	}
	for _, check := range checks {
		check()
	}
	finishChurn()
}

func appVersion(t *testing.T, chart string) string {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(chart, "Chart.yaml"))
	testenv.Must(t, err)
	_, rest, _ := strings.Cut(string(file), "appVersion: ")
	return strings.Fields(rest)[0]
}

// awaitVersion returns once all of the chart's pods run one release's images, and are ready.
func awaitVersion(t *testing.T, version string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		for _, pod := range list(t, testenv.ChartNamespace, "app.kubernetes.io/part-of=hostport-scheduler") {
			if image := pod.Spec.Containers[0].Image; !strings.HasSuffix(image, ":"+version) {
				return fmt.Errorf("pod %s runs %s", pod.Name, image)
			}
			if err := isReady(pod); err != nil {
				return err
			}
		}
		return nil
	})
}

// churn keeps more pods asking for the pool "churn" on one node than it can serve,
// and replaces a bound one each second. So whichever replica leads has pods to bind
// and a full pool to get right. The function that it returns stops that, and fails
// the test if two pods ever had the same port, or if the pool does not fill up again.
func churn(t *testing.T, namespace string) (finish func()) {
	t.Helper()
	const size, extra = 8, 2
	api, created := cluster.Client.CoreV1().Pods(namespace), 0
	holders := func(ctx context.Context) (byPort map[string]string, pods int, err error) {
		found, err := api.List(ctx, metav1.ListOptions{LabelSelector: "app=churn"})
		if err != nil {
			return nil, 0, err
		}
		byPort = map[string]string{}
		for _, pod := range found.Items {
			if port := pod.Annotations[podports.PortPrefix+"game"]; byPort[port] != "" {
				return nil, 0, fmt.Errorf("pods %s and %s both have port %s", byPort[port], pod.Name, port)
			} else if pod.Spec.NodeName != "" {
				byPort[port] = pod.Name
			}
		}
		return byPort, len(found.Items), nil
	}
	bound, leaders := sets.New[string](), sets.New[string]()
	step := func(ctx context.Context) error {
		byPort, pods, err := holders(ctx)
		if err != nil {
			return err
		}
		names := slices.Sorted(maps.Values(byPort))
		bound.Insert(names...)
		for ; pods < size+extra; pods++ {
			created++
			pod := on(server(namespace, "churn", hostNetwork, "", "game: udp,pool=churn"), workers[1])
			// Its image is never there, so the node spends little on it, and it can be deleted at once.
			pod.Name, pod.Spec.TerminationGracePeriodSeconds = fmt.Sprintf("churn-%05d", created), new(int64(0))
			pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = "localhost/absent", v1.PullNever
			if _, err := api.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		lease, err := cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "hostport-scheduler", metav1.GetOptions{})
		if err != nil || len(names) == 0 {
			return err
		}
		leaders.Insert(*lease.Spec.HolderIdentity)
		return api.Delete(ctx, names[0], *metav1.NewDeleteOptions(0))
	}
	halt := repeat(t, time.Second, func() error { return step(context.Background()) })
	return func() {
		t.Helper()
		_, err := halt()
		testenv.Must(t, err)
		testenv.Eventually(t, func() error {
			byPort, _, err := holders(t.Context())
			testenv.Must(t, err)
			if len(byPort) != size {
				return fmt.Errorf("%d of the pool's %d ports are held", len(byPort), size)
			}
			return nil
		})
		t.Logf("%d pods were bound under %d leaders, and no port was given twice", bound.Len(), leaders.Delete("").Len())
	}
}
