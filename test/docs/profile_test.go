package docs

import (
	"strings"
	"testing"
)

// "make generate" copies the chart's plugins into the other configurations. This one adds a plugin, so it is kept by hand.
func TestContribProfileOrdersPluginsAsTheChartDoes(t *testing.T) {
	contrib := read(t, "contrib/scheduler-plugins/scheduler-config.yaml")
	_, afterMultiPoint, _ := strings.Cut(read(t, "manifests/chart/files/plugins.yaml"), "disabled:")
	for _, line := range strings.Split(afterMultiPoint, "\n") {
		if !strings.HasPrefix(line, "#") && !strings.Contains(contrib, line+"\n") {
			t.Errorf("it lacks %q", line)
		}
	}
}
