//go:build e2e && lifecycle

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/test/testenv"
)

// stepsIn returns the shell blocks under a heading of docs/install.md, up to the next heading.
func stepsIn(t *testing.T, heading string) (steps []string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "install.md"))
	testenv.Must(t, err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		steps = append(steps, block[1])
	}
	if len(steps) == 0 {
		t.Fatalf("docs/install.md has no commands under %q", heading)
	}
	return steps
}

// The test types the page's own commands on the control plane node.
func TestReplacingTheDefaultScheduler(t *testing.T) {
	withoutChart(t)
	ns, node := namespace(t), controlPlane(t)
	helmProgram, err := testenv.Tool("hack/tools", "helm")
	testenv.Must(t, err)
	const dir = "/var/lib/hostports-e2e"
	files, err := exec.Command("tar", "-c", "-C", testenv.Root(), "manifests", "VERSION", "-C", filepath.Dir(helmProgram[0]), "helm").Output()
	testenv.Must(t, err)
	onNode(t, node, bytes.NewReader(files), "sh", "-c", `mkdir -p "$0" && tar -x -C "$0"`, dir)
	follow := func(heading, wantImage string) {
		t.Helper()
		for _, step := range stepsIn(t, heading) {
			onNode(t, node, nil, "env", "--chdir="+dir, "REGISTRY="+registry, "bash", "-euo", "pipefail", "-c", "PATH=$PWD:$PATH\n"+step)
		}
		testenv.Eventually(t, func() error {
			pods := list(t, metav1.NamespaceSystem, stockSchedulers)
			if len(pods) != 1 || !strings.Contains(pods[0].Spec.Containers[0].Image, wantImage) {
				return fmt.Errorf("no kube-scheduler runs the image %s", wantImage)
			}
			return isReady(pods[0])
		})
	}
	// These pods name the default scheduler, which leaves admission nothing to redirect.
	ordinary := func(pod *v1.Pod) *v1.Pod {
		pod.Spec.SchedulerName = v1.DefaultSchedulerName
		return on(pod, workers[0])
	}

	follow("Replacing the default scheduler", "/hostport-scheduler:")
	addPool(t, "e2e", "17000-17001")
	pods := start(t,
		ordinary(server(ns, "first", hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp,pool=e2e")),
		ordinary(server(ns, "second", hostNetwork, "$(HOSTPORT_GAME)", "game: tcp+udp,pool=e2e")),
	)
	for _, pod := range pods {
		testenv.Eventually(t, func() error { return answers(t, pod) })
	}
	start(t, ordinary(server(ns, "portless", podNetwork, "8080")))
	// One scheduler sees every pod, so a static port no longer lands on an assigned one.
	port := portOf(t, pods[0], "game")
	static := cluster.Create(t, ordinary(withStaticPort(server(ns, "static", podNetwork, "8080"), int32(port), 8080)))
	cluster.Pending(t, static, fmt.Sprint(port))
	stop(t, static)

	check := watchLoss(t, pods[0], port, port)
	follow("Putting the stock scheduler back", "/kube-scheduler")
	start(t, ordinary(server(ns, "afterwards", podNetwork, "8080")))
	check()
}
