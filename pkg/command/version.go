package command

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
)

// A scheduler that acts as a newer Kubernetes than its API server waits for ever to list resources that the server lacks.
// One that acts as an older one ignores the newer features. So unless --emulated-version says otherwise, it acts as the server's.

const (
	emulatedVersionFlag = "emulated-version"
	// versionPeriod is how soon the scheduler notices that the API server has been upgraded.
	versionPeriod = 10 * time.Second
)

var oldestSupported = version.MajorMinor(1, 34)

// emulateServer sets --emulated-version to the API server's version, if that is older than the scheduler's. It leaves
// the flag alone if the server cannot be asked: the start reports a bad configuration, and followServer a wrong guess.
func emulateServer(logger klog.Logger, opts *options.Options, flag *pflag.Flag) error {
	kubeconfig := opts.Deprecated.Kubeconfig
	if config, err := options.LoadConfigFromFile(logger, opts.ConfigFile); err == nil {
		kubeconfig = cmp.Or(config.ClientConnection.Kubeconfig, kubeconfig)
	}
	config, err := clientcmd.BuildConfigFromFlags(opts.Master, kubeconfig)
	if err != nil {
		return nil
	}
	config.Timeout = 5 * time.Second
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil
	}
	info, err := client.ServerVersion()
	if err != nil {
		return nil
	}
	wanted, err := versionFor(info, opts.ComponentGlobalsRegistry)
	if err != nil {
		return err
	}
	return flag.Value.Set(wanted.String())
}

// versionFor returns the version that suits an API server: the server's own, or the scheduler's if that is older.
func versionFor(info *apiversion.Info, registry compatibility.ComponentGlobalsRegistry) (*version.Version, error) {
	// gitVersion cannot be used: it is v0.0.0 in a server that was built from modules.
	server, err := version.ParseGeneric(cmp.Or(info.EmulationMajor, info.Major) + "." + cmp.Or(info.EmulationMinor, info.Minor))
	if err != nil {
		return nil, fmt.Errorf("reading the API server's version: %w", err)
	}
	if server.LessThan(oldestSupported) {
		return nil, fmt.Errorf("the API server is Kubernetes %s, and this scheduler needs %s or later", server, oldestSupported)
	}
	if own := majorMinor(registry.EffectiveVersionFor(compatibility.DefaultKubeComponent).BinaryVersion()); own.LessThan(server) {
		return own, nil
	}
	return server, nil
}

func majorMinor(v *version.Version) *version.Version { return version.MajorMinor(v.Major(), v.Minor()) }

// checkServer fails if the scheduler does not suit the API server. If the version is pinned by the flag, an older one is allowed.
func checkServer(logger klog.Logger, info *apiversion.Info, c *appconfig.CompletedConfig, pinned bool) error {
	wanted, err := versionFor(info, c.ComponentGlobalsRegistry)
	if err != nil {
		return err
	}
	switch emulated := majorMinor(c.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent).EmulationVersion()); {
	case emulated.EqualTo(wanted):
	case !pinned:
		return fmt.Errorf("the scheduler acts as Kubernetes %s, and must restart to follow the API server to %s", emulated, wanted)
	case wanted.LessThan(emulated):
		return fmt.Errorf("the API server is Kubernetes %s, and a scheduler that acts as %s would bind nothing there: pass --emulated-version=%[1]s, or leave the flag out", wanted, emulated)
	default:
		logger.Info("Warning: --emulated-version is older than the API server, so newer scheduling features are ignored: leave the flag out", "emulated", emulated, "server", wanted)
	}
	return nil
}

// followServer returns an error once the scheduler does not suit the API server, or nil when ctx ends.
func followServer(ctx context.Context, c *appconfig.CompletedConfig, pinned bool) (err error) {
	var last apiversion.Info
	_ = wait.PollUntilContextCancel(ctx, versionPeriod, true, func(ctx context.Context) (bool, error) {
		if info, askErr := awaitServer(ctx, c); askErr == nil && *info != last {
			last, err = *info, checkServer(klog.FromContext(ctx), info, c, pinned)
		}
		return err != nil, nil
	})
	return err
}

// awaitServer returns the API server's version once the server answers.
func awaitServer(ctx context.Context, c *appconfig.CompletedConfig) (info *apiversion.Info, err error) {
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if info, err = c.Client.Discovery().ServerVersion(); err != nil {
			klog.FromContext(ctx).Error(err, "Waiting for the API server")
		}
		return err == nil, nil
	})
	return info, err
}
