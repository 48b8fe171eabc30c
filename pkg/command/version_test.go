package command

import (
	"fmt"
	"strings"
	"testing"

	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/klog/v2"
)

func TestWhichServersSuitTheScheduler(t *testing.T) {
	c, _, err := start(t, Setup, "--master="+versionServer(t, "99"))
	must(t, err)
	for name, tc := range map[string]struct {
		server apiversion.Info
		pinned bool
		want   string
	}{
		"newer":                 {server: apiversion.Info{Major: "1", Minor: "99"}, want: "<nil>"},
		"older":                 {server: apiversion.Info{Major: "1", Minor: "35+"}, want: "restart to follow the API server to 1.35"},
		"acting as an older":    {server: apiversion.Info{Major: "1", Minor: "99", EmulationMajor: "1", EmulationMinor: "36"}, want: "to 1.36"},
		"older than the flag":   {server: apiversion.Info{Major: "1", Minor: "35"}, pinned: true, want: "or leave the flag out"},
		"too old":               {server: apiversion.Info{Major: "1", Minor: "33"}, want: "needs 1.34 or later"},
		"with no version given": {want: "reading the API server's version"},
	} {
		if got := fmt.Sprint(checkServer(klog.Background(), &tc.server, c, tc.pinned)); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %q", name, got, tc.want)
		}
	}
}
