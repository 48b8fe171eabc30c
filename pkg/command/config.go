package command

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"hostports.dev/scheduler/internal/ports/profiles"
	"hostports.dev/scheduler/manifests"
)

// loadConfig puts the configuration into opts.ComponentConfig: the file of --config or
// else the built-in one, with the flags applied as kube-scheduler applies them.
func loadConfig(logger klog.Logger, opts *options.Options) error {
	if opts.ConfigFile == "" {
		object, err := runtime.Decode(scheme.Codecs.UniversalDecoder(), manifests.SchedulerConfig)
		if err != nil {
			return err
		}
		opts.ComponentConfig = object.(*schedulerconfig.KubeSchedulerConfiguration)
		opts.ComponentConfig.APIVersion = configv1.SchemeGroupVersion.String()
		opts.ApplyDeprecated()
	} else {
		config, err := options.LoadConfigFromFile(logger, opts.ConfigFile)
		if err != nil {
			return fmt.Errorf("reading %s: %w", opts.ConfigFile, err)
		}
		config.ClientConnection.Kubeconfig = cmp.Or(config.ClientConnection.Kubeconfig, opts.Deprecated.Kubeconfig)
		opts.ComponentConfig = config
	}
	opts.ApplyLeaderElectionTo(opts.ComponentConfig)
	// A standby that filled its cache early could lack the leader's last binds when it takes over.
	opts.ComponentConfig.DelayCacheUntilActive = true
	return nil
}

// completeConfig is opts.Config for a configuration that loadConfig has prepared. It hides
// --config, or the file would be read again. Without that flag opts.Config would apply the
// deprecated flags, which have to yield to a file, so they are marked as not given.
func completeConfig(ctx context.Context, opts *options.Options) (*appconfig.CompletedConfig, error) {
	defer func(file string) { opts.ConfigFile = file }(opts.ConfigFile) // /flagz shows it
	opts.ConfigFile = ""
	opts.Flags.FlagSet("deprecated").VisitAll(func(flag *pflag.Flag) { flag.Changed = false })
	incomplete, err := opts.Config(ctx)
	if err != nil {
		return nil, err
	}
	return new(incomplete.Complete()), nil
}

// checkProfiles refuses a profile that configures the plugin and does not run it. The
// plugin checks the other mistakes itself, but in such a profile it is never built.
func checkProfiles(config *schedulerconfig.KubeSchedulerConfiguration) error {
	var versioned configv1.KubeSchedulerConfiguration
	if err := scheme.Scheme.Convert(config, &versioned, nil); err != nil {
		return err
	}
	_, err := profiles.WithPlugin(versioned.Profiles)
	return err
}
