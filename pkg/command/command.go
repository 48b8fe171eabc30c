// Package command is kube-scheduler's command with HostPorts registered. It has
// kube-scheduler's own flags, configuration and run loop. It adds what a plugin cannot
// do from inside the framework: a safe takeover from the previous scheduler process,
// a built-in profile, and checks of the lease and of the cluster's version.
//
// The package stands in for parts of kube-scheduler's start-up.
// TestUpstreamIsUnchanged lists them, and fails when Kubernetes changes one.
package command

import (
	"context"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/server"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build's metric
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
)

// New returns the command. plugins registers more plugins, as for app.NewSchedulerCommand.
func New(plugins ...app.Option) *cobra.Command {
	opts := options.NewOptions()
	cmd := &cobra.Command{
		Use: "scheduler",
		Long: `kube-scheduler with the HostPorts plugin, which chooses a pod's node and its host ports together.

Without --config it runs one profile, hostport-scheduler, under the lease of that name and at 500
requests a second. Those take the place of the defaults that are shown for the flags below.`,
		Args: cobra.NoArgs,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			verflag.PrintAndExitIfRequested()
			if flag := cmd.Flag(emulatedVersionFlag); !flag.Changed {
				if err := emulateServer(klog.Background(), opts, flag); err != nil {
					return err
				}
			}
			return opts.ComponentGlobalsRegistry.Set()
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			gates := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
			if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
				return err
			}
			cliflag.PrintFlags(cmd.Flags())
			ctx, cancel := context.WithCancel(server.SetupSignalContext())
			defer cancel()
			config, sched, err := build(ctx, opts, plugins...)
			if err != nil {
				return err
			}
			// Meanwhile the scheduler has to serve its health endpoints, or a kubelet would restart it.
			go func() {
				if err := followServer(ctx, config, cmd.Flag(emulatedVersionFlag).Changed); err != nil {
					klog.FromContext(ctx).Error(err, "Cannot go on scheduling for this API server")
					klog.FlushAndExit(klog.ExitFlushTimeout, 1)
				}
			}()
			gates.(featuregate.MutableFeatureGate).AddMetrics()
			opts.ComponentGlobalsRegistry.AddMetrics()
			return app.Run(ctx, config, sched)
		},
	}

	global := opts.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, set := range opts.Flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	cmd.Flag("kubeconfig").Usage = "Path to a kubeconfig file. With --config, it is used if the file has no clientConnection.kubeconfig."
	utilruntime.Must(cmd.MarkFlagFilename("config", "yaml", "yml", "json"))
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout()) // 0, for no wrapping, off a terminal
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, columns)
	return cmd
}
