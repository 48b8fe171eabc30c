//go:build e2e && examples

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"hostports.dev/scheduler/test/testenv"
)

func TestRealInstallAndUninstallWithoutHelm(t *testing.T) {
	withoutChart(t)
	manifests, kubectl := filepath.Join(testenv.Root(), "manifests"), func(args ...string) {
		must(t, "", program("e2e/kubectl", testenv.ChartNamespace, args...)...)
	}
	kubectl("apply", "--filename="+filepath.Join(manifests, "install.yaml"))
	kubectl("rollout", "status", "deployment/hostport-controller")
	leavesOnlyThePools(t, namespace(t), func() {
		path := filepath.Join(testenv.Root(), "bin", "e2e") + ":" + os.Getenv("PATH")
		must(t, "", "env", "PATH="+path, "KUBECONFIG="+kubeconfig, "KUBECACHEDIR=/run/kube-cache", filepath.Join(manifests, "uninstall.sh"))
	})
}
