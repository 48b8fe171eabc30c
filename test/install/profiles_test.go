package install

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
