// Package sandbox tests the sandbox binary as a user runs it.
package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/testenv"
)

// run is the sandbox in a directory of its own, which is also its home and where it keeps its files.
type run struct {
	*testing.T
	cmd *exec.Cmd
	out *bufio.Reader
	dir string
}

func start(t *testing.T, args ...string) run {
	program := testenv.Program(t, "sandbox")[0]
	// The path of t.TempDir can be too long for etcd's sockets.
	dir, err := os.MkdirTemp("", "sandbox")
	testenv.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*testenv.Patience)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	cmd.Stderr = cmd.Stdout
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // already done, unless the test has failed
		testenv.Must(t, os.RemoveAll(dir))
	})
	return run{t, cmd, bufio.NewReader(out), dir}
}

// after returns the rest of the next line that has marker.
func (r run) after(marker string) string {
	r.Helper()
	for seen := ""; ; {
		line, err := r.out.ReadString('\n')
		if _, rest, ok := strings.Cut(line, marker); ok {
			return strings.TrimSpace(rest)
		}
		if seen += line; err != nil {
			r.Fatalf("the sandbox ended without saying %q:\n%s", marker, seen)
		}
	}
}

// pressCtrlC signals the process group, as a terminal does.
func (r run) pressCtrlC() { testenv.Must(r, syscall.Kill(-r.cmd.Process.Pid, syscall.SIGINT)) }

// children returns the IDs of the processes that have the sandbox's directory among their arguments.
func (r run) children() []string {
	out, _ := exec.Command("pgrep", "-f", r.dir).Output() // it fails if there are none
	return strings.Fields(string(out))
}

// end checks that the sandbox exits with the code want and leaves nothing, and returns the rest of its output.
func (r run) end(want int) string {
	r.Helper()
	out, err := io.ReadAll(r.out)
	testenv.Must(r, err)
	if err := r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != want {
		r.Errorf("the sandbox ended with %v, want exit code %d:\n%s", err, want, out)
	}
	if left, _ := filepath.Glob(filepath.Join(r.dir, "*")); len(left) > 0 {
		r.Errorf("it left the files %v", left)
	}
	if left := r.children(); len(left) > 0 {
		r.Errorf("it left the processes %v", left)
	}
	return string(out)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	out := start(t, "demo").end(0)
	for _, pattern := range []string{
		`No containers run`,
		`game-\S+ +Ready +query +TCP\+UDP +ExternalIP +203\.0\.113\.\d:2\d{4}\n`,
		`media-\S+ +Ready +rtp +UDP +ExternalIP +\[2001:db8::3\]:10\d\d[02468]-10\d{3}\n`,
		`db-1 +Ready +client`,
		`-o hostport\n(192\.0\.2\.\d:2\d{4}\n){2}\n`,
		`for the Service game:\n(  game-\S+  \S+:2\d{4}/UDP\n){4,}`,
		`service/game --family IPv4 -o hostport\n(203\.0\.113\.\d:2\d{4}\n){4}\n`,
		`media-1 +No +pool "media" has 100 of 300 ports free`,
		`ValidatingAdmissionPolicy 'deny-unlucky'`,
		`\nlucky +Ready +game +UDP +ExternalIP +203\.0\.113\.1:7000\n`,
	} {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("the output does not match %s", pattern)
		}
	}
	if t.Failed() || testing.Verbose() {
		t.Log(out)
	}
}

func TestCtrlC(t *testing.T) {
	t.Parallel()
	for name, marker := range map[string]string{"while starting": "Starting a real etcd", "in the demo": "$ kubectl hostports"} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "demo")
			r.after(marker)
			r.pressCtrlC()
			if out := r.end(130); strings.Contains(out, "error") {
				t.Errorf("an interruption is reported as an error:\n%s", out)
			}
		})
	}
}

func TestUp(t *testing.T) {
	t.Parallel()
	r := start(t, "up")
	kubeconfig := r.after("export KUBECONFIG=")
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	if host, _, _ := net.SplitHostPort(strings.TrimPrefix(config.Host, "https://")); host != "127.0.0.1" {
		t.Fatalf("the server is at %s", config.Host)
	}
	_, err = kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(config)).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsUnauthorized(err) {
		t.Errorf("a request without credentials got %v, want Unauthorized", err)
	}
	if got := r.children(); len(got) != 5 {
		t.Errorf("the sandbox has the children %v, want five", got)
	}

	client := kubernetes.NewForConfigOrDie(config)
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	other := func(than *v1.Pod) (pod *v1.Pod) {
		testenv.Eventually(t, func() (err error) {
			if pod, err = pods.Get(t.Context(), "db-1", metav1.GetOptions{}); err == nil && (pod.UID == than.UID || pod.Spec.NodeName == "") {
				return fmt.Errorf("db-1 is %s on node %q", pod.UID, pod.Spec.NodeName)
			}
			return err
		})
		return pod
	}
	first := other(&v1.Pod{})
	if err := pods.GetLogs(first.Name, &v1.PodLogOptions{}).Do(t.Context()).Error(); !strings.Contains(fmt.Sprint(err), "no preferred addresses") {
		t.Errorf("asked for a pod's log, the API server must fail without dialling its node, and gave %v", err)
	}
	testenv.Must(t, pods.Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
	if key, second := podports.PortPrefix+"client", other(first); first.Annotations[key] == "" || second.Annotations[key] != first.Annotations[key] && second.Spec.NodeName == first.Spec.NodeName {
		t.Errorf("sticky db-1 had port %q, and its replacement has %q", first.Annotations[key], second.Annotations[key])
	}

	// The other examples need volumes, claims and the probe helper.
	testenv.Eventually(t, func() error {
		for service, want := range map[string]int{"hello": 3, "redis": 6, "node-exporter": 3} {
			slices, err := client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{
				LabelSelector: "endpointslice.kubernetes.io/managed-by=controller.hostports.dev,kubernetes.io/service-name=" + service,
			})
			if err != nil || len(slices.Items) != want {
				return fmt.Errorf("the Service %s has %d slices, want %d: %w", service, len(slices.Items), want, err)
			}
		}
		return nil
	})

	testenv.Eventually(t, func() error {
		out, err := exec.Command(testenv.Program(t, "kubectl-hostports")[0], "status", "--kubeconfig="+kubeconfig).CombinedOutput()
		if err != nil || strings.Contains(string(out), "Warning") {
			return errors.Join(err, fmt.Errorf("status says:\n%s", out))
		}
		t.Logf("status says:\n%s", out)
		return nil
	})

	testenv.Must(t, client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(t.Context(), "game", metav1.DeleteOptions{}))
	testenv.Eventually(t, func() error {
		left, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=game"})
		if err == nil && len(left.Items) > 0 {
			return fmt.Errorf("%d pods outlive their Deployment", len(left.Items))
		}
		return err
	})
	r.pressCtrlC()
	r.end(0)
}
