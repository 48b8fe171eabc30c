// Package kubectl tests "kubectl hostports" against a real API server and the real scheduler.
package kubectl

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

var cluster *testenv.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = testenv.Start(controlplane.Options{}); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

const smallPools = `{pools: [{name: default, ports: "7000-7009"}, {name: media, ports: "10000-10099", nodeSelector: {matchLabels: {role: media}}}]}`

// world is one test's scheduler and namespace.
type world struct {
	*testing.T
	namespace string
}

// newWorld is worldOf one profile with these HostPortsArgs.
func newWorld(t *testing.T, args string) world { return worldOf(t, testenv.Config(args)) }

// worldOf runs a scheduler with this configuration, and stores it as the chart does.
func worldOf(t *testing.T, config string) world {
	w := world{t, cluster.Namespace(t, map[string]string{podports.AllowForwardingLabel: "true"})}
	testenv.RunScheduler(t, testenv.Program(t, "scheduler"), cluster.Kubeconfig, config)
	w.storeConfig(metav1.NamespaceSystem, config)
	return w
}

func (w world) storeConfig(namespace, config string) {
	maps := cluster.Client.CoreV1().ConfigMaps(namespace)
	stored, err := maps.Create(w.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hostport-scheduler"}, Data: map[string]string{"config.yaml": config}}, metav1.CreateOptions{})
	testenv.Must(w, err)
	w.Cleanup(func() { testenv.Must(w, maps.Delete(context.Background(), stored.Name, metav1.DeleteOptions{})) })
}

// node adds a node that forwards. Each setting is "KEY=VALUE": the label role, or an annotation.
func (w world) node(name string, addresses []v1.NodeAddress, settings ...string) {
	node := testenv.Node(name)
	node.Labels[nodeconfig.ForwardingLabel] = "true"
	if addresses != nil {
		node.Status.Addresses = addresses
	}
	for _, setting := range settings {
		if key, value, _ := strings.Cut(setting, "="); key == "role" {
			node.Labels[key] = value
		} else {
			node.Annotations[key] = value
		}
	}
	cluster.AddNode(w, node)
}

func (w world) pod(name string, requests ...string) *v1.Pod {
	pod := testenv.Pod(w.namespace, name, requests...)
	pod.Labels = map[string]string{"name": name}
	return pod
}

// place has the scheduler bind the pod to a node.
func (w world) place(node string, pod *v1.Pod) *v1.Pod {
	pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: node}
	return cluster.Bound(w, cluster.Create(w, pod))
}

func (w world) setStatus(pod *v1.Pod, change func(*v1.PodStatus)) {
	change(&pod.Status)
	pod.ResourceVersion = ""
	_, err := cluster.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(w.Context(), pod, metav1.UpdateOptions{})
	testenv.Must(w, err)
}

func ready(status *v1.PodStatus) {
	status.Conditions = append(status.Conditions, v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionTrue})
}

func (w world) file(name, content string) string {
	path := filepath.Join(w.TempDir(), name)
	testenv.Must(w, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w world) command(line string) *exec.Cmd {
	program := testenv.Program(w, "kubectl-hostports")[0]
	ctx, cancel := context.WithTimeout(w.Context(), testenv.Patience)
	w.Cleanup(cancel)
	// Small pages, so that every test has more than one.
	cmd := exec.CommandContext(ctx, program, append([]string{"--chunk-size=2", "--namespace=" + w.namespace}, strings.Fields(line)...)...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+cluster.Kubeconfig, "KUBECACHEDIR="+w.TempDir())
	return cmd
}

type result struct {
	world
	out, errOut string
}

// run runs the plugin, which must end with the exit code want.
func (w world) run(want int, line string) result {
	w.Helper()
	return w.finish(want, w.command(line))
}

func (w world) finish(want int, cmd *exec.Cmd) result {
	w.Helper()
	var out, errOut strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		w.Fatal(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != want {
		w.Fatalf("%v: exit code %d, want %d\n%s%s", cmd.Args[1:], got, want, &out, &errOut)
	}
	return result{w, out.String(), errOut.String()}
}

// start runs the plugin in the background, and returns a function that gives its next line, or "" at its end.
func (w world) start(line string) (*exec.Cmd, func() string) {
	cmd := w.command(line)
	out, err := cmd.StdoutPipe()
	testenv.Must(w, err)
	testenv.Must(w, cmd.Start())
	w.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	lines := bufio.NewScanner(out)
	return cmd, func() string {
		lines.Scan()
		return w.tidy(lines.Text())
	}
}

// tidy drops the padding of tables, and calls the test's namespace NS.
func (w world) tidy(text string) string {
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), w.namespace, "NS")
}

func (r result) prints(want string) result {
	r.Helper()
	if diff := cmp.Diff(r.tidy(want), r.tidy(r.out)); diff != "" {
		r.Errorf("output (-want +got):\n%s\nstandard error: %s", diff, r.errOut)
	}
	return r
}

// says checks for words on either stream.
func (r result) says(words ...string) result {
	r.Helper()
	for _, want := range words {
		if all := r.tidy(r.out + r.errOut); !strings.Contains(all, want) {
			r.Errorf("the output lacks %q:\n%s", want, all)
		}
	}
	return r
}

func items[T any](r result) []T {
	r.Helper()
	var list struct{ Items []T }
	testenv.Must(r, json.Unmarshal([]byte(r.out), &list))
	return list.Items
}
