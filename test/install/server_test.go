package install

import (
	"context"
	"flag"
	"os"
	"path/filepath"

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
