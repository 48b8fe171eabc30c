package command

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
)

var oldestSupported = version.MajorMinor(1, 34)

// checkServerWithoutWaiting checks the API server's version now if the server answers.
// Otherwise it leaves the check to the background, where a failure ends the process.
// The scheduler has to go on and serve its health endpoints, or a kubelet would restart it.
func checkServerWithoutWaiting(ctx context.Context, c *appconfig.CompletedConfig) error {
	if info, err := c.Client.Discovery().ServerVersion(); err == nil {
		return checkVersion(info, c)
	}
	go func() {
		if err := waitAndCheckServer(ctx, c); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot schedule for this API server")
			klog.FlushAndExit(klog.ExitFlushTimeout, 1)
		}
	}()
	return nil
}

// waitAndCheckServer checks the API server's version once the server answers.
func waitAndCheckServer(ctx context.Context, c *appconfig.CompletedConfig) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		info, err := c.Client.Discovery().ServerVersion()
		if err != nil {
			klog.FromContext(ctx).Error(err, "Waiting for the API server")
			return false, nil
		}
		return true, checkVersion(info, c)
	})
}

// checkVersion refuses an API server that is older than the version that the scheduler
// emulates. The scheduler would wait forever to list resources that the server lacks.
func checkVersion(info *apiversion.Info, c *appconfig.CompletedConfig) error {
	emulated := c.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).EmulationVersion()
	// gitVersion cannot be used: it is v0.0.0 in a server that was built from modules.
	server, err := version.ParseGeneric(cmp.Or(info.EmulationMajor, info.Major) + "." + cmp.Or(info.EmulationMinor, info.Minor))
	switch {
	case err != nil:
		return fmt.Errorf("reading the API server's version: %w", err)
	case server.LessThan(oldestSupported):
		return fmt.Errorf("the API server is Kubernetes %s, and this scheduler needs %s or later", server, oldestSupported)
	case server.LessThan(version.MajorMinor(emulated.Major(), emulated.Minor())):
		return fmt.Errorf("the API server is Kubernetes %s, and a scheduler that acts as %d.%d would bind nothing there: pass --emulated-version=%s", server, emulated.Major(), emulated.Minor(), server)
	}
	return nil
}
