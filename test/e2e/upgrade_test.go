//go:build e2e && lifecycle

package e2e

import (
	"context"
	"errors"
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
	"hostports.dev/scheduler/internal/ports/services"
	"hostports.dev/scheduler/test/e2e/echo"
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
	kept := func(name string) *v1.Pod {
		return server(ns, name, hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp,keep")
	}
	away := start(t, kept("away"))[0]
	pods = append(pods, start(t, kept("kept"))...)
	claims := awaitClaims(t, ns, 2)
	stop(t, away)
	awaitGone(t, away)

	var checks []func()
	for _, pod := range pods {
		testenv.Eventually(t, func() error { return answers(t, pod) })
		checks = append(checks, watchLoss(t, pod, portOf(t, pod, "game"), listensOn(t, pod)))
	}
	checks = append(checks, watchService(t, expose(t, ns, "forwarded"), pods[0]), watchService(t, expose(t, ns, "kept"), pods[3]))
	finishChurn := churn(t, ns)

	for i, step := range []struct {
		version string
		args    []string
	}{
		{current, []string{"upgrade", "hostport-scheduler", testenv.ChartDir(), "--reset-then-reuse-values"}},
		{released, []string{"rollback", "hostport-scheduler"}},
		{current, []string{"upgrade", "hostport-scheduler", testenv.ChartDir(), "--set=agent.enabled=true"}},
	} {
		change(step.version, step.args...)
		if step.version == current {
			testenv.Eventually(t, func() error { return errors.Join(hasDefaultPool(t), slicesBelongToPods(t, ns)) })
		}
		if now := awaitClaims(t, ns, len(claims)); !maps.Equal(now, claims) {
			t.Errorf("the claims were %v, and are now %v", claims, now)
		}
		back := start(t, kept("away"))[0]
		testenv.Must(t, hasAddressOf(away, back))
		stop(t, back)
		awaitGone(t, back)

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

// awaitClaims returns the UIDs of a namespace's claims by name, once there are so many.
func awaitClaims(t *testing.T, namespace string, count int) (uids map[string]string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		found, err := ours.Claims(namespace).List(t.Context(), metav1.ListOptions{})
		testenv.Must(t, err)
		uids = map[string]string{}
		for _, claim := range found.Items {
			uids[claim.Name] = string(claim.UID)
		}
		if len(uids) != count {
			return fmt.Errorf("the claims are %v, want %d", uids, count)
		}
		return nil
	})
	return uids
}

func hasDefaultPool(t *testing.T) error {
	pool, err := ours.Pools().Get(t.Context(), "default", metav1.GetOptions{})
	if err == nil && pool.Spec.Ports != "20000-29999" {
		return fmt.Errorf("the default pool has %s", pool.Spec.Ports)
	}
	return err
}

// slicesBelongToPods fails while a slice of the last release is left, which its Service owned.
func slicesBelongToPods(t *testing.T, namespace string) error {
	found, err := cluster.Client.DiscoveryV1().EndpointSlices(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: services.OurSlices})
	testenv.Must(t, err)
	for _, slice := range found.Items {
		if owners := slice.OwnerReferences; len(owners) != 1 || owners[0].Kind != "Pod" {
			return fmt.Errorf("slice %s belongs to %v", slice.Name, owners)
		}
	}
	return nil
}

// watchService is watchLoss for a Service's node ports, which lead to one pod.
func watchService(t *testing.T, service *v1.Service, pod *v1.Pod) (check func()) {
	t.Helper()
	askAll := func() error {
		for _, node := range workers {
			for i, network := range networks {
				endpoint := node.endpoints(int(service.Spec.Ports[i].NodePort))[0]
				if answer, err := echo.Ask(network, endpoint); answer.Server != pod.Name {
					return fmt.Errorf("Service %s, at %s %s: %+v, %w", service.Name, network, endpoint, answer, err)
				}
			}
		}
		return nil
	}
	testenv.Eventually(t, askAll)
	finish := repeat(t, 2*packetPace, askAll)
	return func() {
		t.Helper()
		rounds, err := finish()
		testenv.Must(t, err)
		t.Logf("%d questions to the Service %s, none lost", rounds*len(workers)*len(networks), service.Name)
	}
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
	api, created, refused := cluster.Client.CoreV1().Pods(namespace), 0, 0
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
			// The webhook is registered before its first replica is ready. A workload's controller would try again, as this does.
			if _, err := api.Create(ctx, pod, metav1.CreateOptions{}); strings.Contains(fmt.Sprint(err), "failed calling webhook") {
				refused++
				break
			} else if err != nil {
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
		t.Logf("%d pods were bound under %d leaders, and no port was given twice; new pods were refused for %d seconds", bound.Len(), leaders.Delete("").Len(), refused)
	}
}
