package install

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

var olderServer = flag.String("apiserver", "", "the kube-apiserver of an older Kubernetes, to run in place of the one in go.mod")

func server() controlplane.Options {
	if *olderServer == "" {
		return controlplane.Options{}
	}
	return controlplane.Options{APIServer: controlplane.Command{*olderServer}}
}

// serverVersion is the version that the server says it serves, such as 1.34.
var serverVersion = sync.OnceValue(func() *version.Version {
	info, err := shared.Client.Discovery().ServerVersion()
	if err != nil {
		panic(err)
	}
	return version.MustParseMajorMinor(info.EmulationMajor + "." + info.EmulationMinor)
})

func hasMutatingPolicies() bool { return serverVersion().AtLeast(version.MajorMinor(1, 36)) }

func needMutatingPolicies(t *testing.T) {
	t.Helper()
	if !hasMutatingPolicies() {
		t.Skipf("Kubernetes %s has no mutating policies", serverVersion())
	}
}

// versionFlags are what a scheduler needs for this server.
func versionFlags() []string {
	if *olderServer == "" {
		return nil
	}
	return []string{"--emulated-version=" + serverVersion().String()}
}

// installDefaults applies install.yaml, which suits only the current Kubernetes. An older one gets the chart.
func installDefaults(c *testenv.Cluster) error {
	if *olderServer != "" {
		return helmInstall(c)
	}
	manifest, err := os.ReadFile(filepath.Join(testenv.Root(), "manifests", "install.yaml"))
	if err != nil {
		return err
	}
	return applyYAML(context.Background(), c, string(manifest))
}

func TestSchedulerNamesTheFlagThatAnOlderServerNeeds(t *testing.T) {
	if *olderServer == "" {
		t.Skip("make test-oldest runs this")
	}
	scheduler := testenv.RunScheduler(t, testenv.Program(t, "scheduler"), shared.Kubeconfig, testenv.Config("{}"))
	select {
	case <-scheduler.Done:
	case <-time.After(testenv.Patience):
		t.Fatal("the scheduler started")
	}
	if want := versionFlags()[0]; !strings.Contains(scheduler.LogTail(), want) {
		t.Errorf("the log does not say %s", want)
	}
}
