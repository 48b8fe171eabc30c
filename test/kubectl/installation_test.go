package kubectl

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/kubectl/status"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// Neither is the usual one, because status has to find the release.
const (
	release          = "other-name"
	releaseNamespace = "ports"
)

// installation is the chart on an API server with no kubelets, so its programs run beside the test.
type installation struct {
	world
	scheduler, controller *controlplane.Process
	// hook has the arguments of the pod that "helm test" runs, and its ServiceAccount's kubeconfig.
	hook string
	// hookService is the Service that "helm test" creates.
	hookService v1.Service
}

// install gives the test a server of its own, because the chart's webhook and policies would refuse the other tests' pods.
func install(t *testing.T) *installation {
	others := cluster
	t.Cleanup(func() { cluster = others })
	cluster = testenv.New(t, controlplane.Options{})
	in := &installation{world: world{t, cluster.Namespace(t, nil)}}
	in.finds("Problem/installation/NotInstalled")

	_, err := cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(t.Context(), testenv.ReleasedLease(testenv.SchedulerName), metav1.CreateOptions{})
	testenv.Must(t, err)
	in.upgrade()
	hooks, err := testenv.DecodeManifest(strings.NewReader(in.helm("get", "hooks", release)))
	testenv.Must(t, err)
	for _, hook := range hooks {
		switch hook.GetKind() {
		case "Service":
			testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(hook.Object, &in.hookService))
		case "Pod":
			var pod v1.Pod
			testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(hook.Object, &pod))
			in.hook = strings.Join(pod.Spec.Containers[0].Args, " ") + " --kubeconfig=" + in.kubeconfigOf(pod.Spec.ServiceAccountName)
		}
	}
	in.node("n1", []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "127.0.0.1"}})
	return in
}

func (in *installation) createHookService() error {
	_, err := cluster.Client.CoreV1().Services(releaseNamespace).Create(in.Context(), &in.hookService, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (in *installation) helm(args ...string) string {
	in.Helper()
	out, err := testenv.Helm(append(args, "--kubeconfig="+cluster.Kubeconfig, "--namespace="+releaseNamespace)...)
	testenv.Must(in, err)
	return out
}

func (in *installation) upgrade(flags ...string) {
	in.helm(append([]string{"upgrade", "--install", "--create-namespace", release, testenv.ChartDir(), "--set=defaultPool=7000-7009"}, flags...)...)
}

func (in *installation) kubeconfigOf(account string) string {
	config, path := rest.CopyConfig(cluster.Config), filepath.Join(in.TempDir(), "kubeconfig")
	config.BearerToken = cluster.Token(in, releaseNamespace, account)
	testenv.Must(in, controlplane.WriteKubeconfig(config, path))
	return path
}

func (in *installation) startController() {
	d, err := cluster.Client.AppsV1().Deployments(releaseNamespace).Get(in.Context(), "hostport-controller", metav1.GetOptions{})
	testenv.Must(in, err)
	in.controller = testenv.Run(in, testenv.Program(in, "controller"), append(d.Spec.Template.Spec.Containers[0].Args,
		"--kubeconfig="+in.kubeconfigOf(d.Name), "--listen-address=127.0.0.1:0", "--webhook-address=", "--webhook-url=https://"+testenv.FreeAddress(in), "--lease-duration=10m")...)
}

// schedulerConfig returns the chart's, with a Lease that outlasts a busy machine's pauses.
func (in *installation) schedulerConfig() string {
	stored, err := cluster.Client.CoreV1().ConfigMaps(releaseNamespace).Get(in.Context(), "hostport-scheduler", metav1.GetOptions{})
	testenv.Must(in, err)
	return strings.Replace(stored.Data["config.yaml"], "leaderElect: true", "leaderElect: true\n  leaseDuration: 10m\n  renewDeadline: 9m", 1)
}

func (in *installation) startScheduler(kubeconfig, config string) {
	in.scheduler = testenv.RunScheduler(in, testenv.Program(in, "scheduler"), kubeconfig, config)
}

// stop ends a program as a kubelet does, so that it gives up its Lease.
func (in *installation) stop(program *controlplane.Process) {
	testenv.Must(in, program.Signal(syscall.SIGTERM))
	<-program.Done
}

// finds waits until an administrator's status has just these findings, each as SEVERITY/CHECK/REASON, and the exit code that goes with them.
func (w world) finds(want ...string) []status.Check {
	w.Helper()
	return w.findsWith("status", want...)
}

// findsWith takes the command. A check that could not see everything counts as Unknown/CHECK.
func (w world) findsWith(line string, want ...string) []status.Check {
	w.Helper()
	code := 0
	for prefix, its := range map[string]int{"Unknown": 3, "Problem": 2} {
		if code != 2 && slices.ContainsFunc(want, func(finding string) bool { return strings.HasPrefix(finding, prefix) }) {
			code = its
		}
	}
	var list struct{ Items []status.Check }
	testenv.Eventually(w, func() error {
		cmd, errOut := w.command(line+" -o json --chunk-size=500"), &strings.Builder{}
		cmd.Stderr, list.Items = errOut, nil
		out, err := cmd.Output()
		if err != nil && !errors.As(err, new(*exec.ExitError)) || json.Unmarshal(out, &list) != nil {
			return errors.Join(err, errors.New(errOut.String()))
		}
		var got []string
		for _, check := range list.Items {
			for _, finding := range check.Findings {
				got = append(got, fmt.Sprintf("%s/%s/%s", finding.Severity, check.Name, finding.Reason))
			}
			if len(check.NotChecked) > 0 {
				got = append(got, "Unknown/"+check.Name)
			}
		}
		if !slices.Equal(got, want) || cmd.ProcessState.ExitCode() != code {
			return fmt.Errorf("%s found %v with exit code %d, want %v and %d:\n%s%s", line, got, cmd.ProcessState.ExitCode(), want, code, out, errOut)
		}
		return nil
	})
	return list.Items
}
