package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/manifests"
)

// Config returns a scheduler configuration without leader election, whose one
// profile has these HostPortsArgs, in YAML's flow style.
func Config(args string) string {
	plugins, _ := yaml.YAMLToJSON(manifests.Plugins) // the scheduler would refuse what a bad file gives
	return fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
clientConnection: {qps: 1000, burst: 1000}
profiles:
- schedulerName: %s
  plugins: %s
  pluginConfig:
  - {name: HostPorts, args: %s}
`, SchedulerName, plugins, args)
}

// RunScheduler runs a scheduler program until the test ends. An empty config
// means no --config. The scheduler serves nothing unless flags has --secure-port.
func RunScheduler(t testing.TB, program controlplane.Command, kubeconfig, config string, flags ...string) *controlplane.Process {
	t.Helper()
	dir := t.TempDir()
	args := []string{"--kubeconfig=" + kubeconfig, "--bind-address=127.0.0.1", "--secure-port=0"}
	if config != "" {
		path := filepath.Join(dir, "config.yaml")
		Must(t, os.WriteFile(path, []byte(config), 0o600))
		args = append(args, "--config="+path)
	}
	process, err := withOwnPace(program).Start(filepath.Join(dir, "scheduler.log"), append(args, flags...)...)
	Must(t, err)
	t.Cleanup(func() {
		process.Stop()
		if t.Failed() {
			t.Logf("the scheduler's log ends:\n%s", process.LogTail())
		}
	})
	return process
}
