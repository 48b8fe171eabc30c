package install

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/manifests"
	"hostports.dev/scheduler/test/testenv"
)

func parseConfig(t *testing.T, text []byte) (config configv1.KubeSchedulerConfiguration) {
	t.Helper()
	testenv.Must(t, yaml.UnmarshalStrict(text, &config))
	return config
}

func installedConfig(t *testing.T) []byte {
	t.Helper()
	installed, err := shared.Client.CoreV1().ConfigMaps(testenv.ChartNamespace).Get(t.Context(), release, metav1.GetOptions{})
	testenv.Must(t, err)
	return []byte(installed.Data["config.yaml"])
}

// The chart and the scheduler's built-in configuration must agree on the lease,
// so that a scheduler started by hand never leads beside the installed one.
func TestChartUsesTheBuiltInLease(t *testing.T) {
	lease := func(text []byte) string {
		election := parseConfig(t, text).LeaderElection
		return election.ResourceNamespace + "/" + election.ResourceName
	}
	if got, want := lease(installedConfig(t)), lease(manifests.SchedulerConfig); got != want {
		t.Errorf("the chart uses %s, want %s", got, want)
	}
}

// What is installed, demonstrated, tested and measured has to be the same scheduler.
func TestEveryProfileHasTheBuiltInPlugins(t *testing.T) {
	read := func(path string) []byte {
		data, err := os.ReadFile(filepath.Join(testenv.Root(), path))
		testenv.Must(t, err)
		return data
	}
	sandbox, err := testenv.DecodeManifest(bytes.NewReader(read("internal/sandbox/cluster.yaml")))
	testenv.Must(t, err)
	sandboxConfig, _, err := unstructured.NestedString(sandbox[0].Object, "data", "config.yaml")
	testenv.Must(t, err)

	want := parseConfig(t, manifests.SchedulerConfig).Profiles[0].Plugins
	for name, text := range map[string][]byte{
		"the chart":             installedConfig(t),
		"the default scheduler": read("manifests/default-scheduler-config.yaml"),
		"the sandbox":           []byte(sandboxConfig),
		"the tests":             []byte(testenv.Config("{}")),
	} {
		if diff := cmp.Diff(want, parseConfig(t, text).Profiles[0].Plugins); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
