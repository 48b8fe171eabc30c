// Package monitoring tests the chart's alerts and dashboard. The tests that need
// Prometheus have the build tag e2e, and `make test-monitoring` runs them.
package monitoring

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/test/testenv"
)

var (
	alertsFile    = filepath.Join(testenv.ChartDir(), "files", "alerts.yaml")
	ruleTestsFile = filepath.Join("testdata", "alerts.yaml")
)

// ruleTests is the input of `promtool test rules`.
type ruleTests struct {
	Tests []struct {
		Input  []struct{ Series string } `json:"input_series"`
		Checks []struct {
			Alert  string     `json:"alertname"`
			Firing []struct{} `json:"exp_alerts"`
		} `json:"alert_rule_test"`
	}
}

// load reads a YAML or JSON file.
func load[T any](t *testing.T, path string) (content T) {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, yaml.Unmarshal(data, &content))
	return content
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	firing, silent := sets.New[string](), sets.New[string]()
	for _, test := range load[ruleTests](t, ruleTestsFile).Tests {
		for _, check := range test.Checks {
			if len(check.Firing) > 0 {
				firing.Insert(check.Alert)
			} else {
				silent.Insert(check.Alert)
			}
		}
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "monitoring.md"))
	testenv.Must(t, err)
	_, documented, _ := strings.Cut(string(page), "\n## Alerts\n")

	type ruleFile struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	alerts := sets.New[string]()
	for _, group := range load[ruleFile](t, alertsFile).Groups {
		for _, rule := range group.Rules {
			if alerts.Insert(rule.Alert); !strings.Contains(documented, "\n| `"+rule.Alert+"` |") {
				t.Errorf("docs/monitoring.md has no row for the alert %s", rule.Alert)
			}
		}
	}
	for state, tested := range map[string]sets.Set[string]{"firing": firing, "silent": silent} {
		if !tested.Equal(alerts) {
			t.Errorf("%s never shows %v %s, and tests the unknown alerts %v", ruleTestsFile, sets.List(alerts.Difference(tested)), state, sets.List(tested.Difference(alerts)))
		}
	}
}
