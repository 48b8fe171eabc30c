package controller

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/internal/version"
)

// gcPercent keeps the heap near what the caches hold. Most garbage is other people's pods, which die young.
const gcPercent = 40

// NewCommand returns the controller's command line.
func NewCommand() *cobra.Command {
	var o Options
	var kubeconfig, listenAddress, schedulerArgs string
	command := &cobra.Command{
		Use:               "controller",
		Short:             "Publish assigned host ports in Services, and keep claims and capacity",
		Version:           version.Version,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if err := o.complete(schedulerArgs); err != nil {
				return err
			}
			if o.Config, err = serving.Config(kubeconfig, Name); err != nil {
				return err
			}
			c, err := New(o)
			if err != nil {
				return err
			}
			debug.SetGCPercent(gcPercent)
			klog.FromContext(command.Context()).Info("Starting", "version", version.Version)
			return serving.While(command.Context(), listenAddress, c.Handler(), c.Run)
		},
	}
	flags := command.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file; not needed in a pod")
	flags.StringVar(&listenAddress, "listen-address", "127.0.0.1:9782", "where to serve /metrics, /healthz and /readyz")
	flags.StringVar(&o.LeaseNamespace, "lease-namespace", "kube-system", "namespace of the Lease "+Name+", which picks the leader")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "how long a standby waits for a leader that has gone silent")
	flags.StringVar(&schedulerArgs, "scheduler-args", "{poolSource: API}", "the scheduler's HostPortsArgs in YAML or JSON, for its pools and addressPreference")
	flags.BoolVar(&o.Claims, "claims", true, "write a HostPortClaim for each pod with the option keep")
	flags.DurationVar(&o.ClaimTTL, "claim-ttl", time.Hour, "how long a claim lasts once its pod is away")
	flags.IntVar(&o.MaxAwayPorts, "claim-max-away-ports", 1000, "the most ports that one namespace's claims keep for pods that are away")
	flags.BoolVar(&o.Capacity, "capacity", false, "advertise each pool on each node as extended resources")
	// Cobra would otherwise take the global flag of that name, in a program that also links the scheduler.
	flags.Bool("version", false, "print the version")
	serving.AddVerbosity(flags)
	return command
}

// maxClaimTTL is within what the CRD lets a claim say.
const maxClaimTTL = 365 * 24 * time.Hour

func (o *Options) complete(schedulerArgs string) error {
	if err := yaml.UnmarshalStrict([]byte(schedulerArgs), &o.Args); err != nil {
		return fmt.Errorf("--scheduler-args: %w", err)
	}
	o.Args.SetDefaults()
	switch errs := o.Args.Validate(nil); {
	case len(errs) > 0:
		return fmt.Errorf("--scheduler-args: %w", errs.ToAggregate())
	case o.ClaimTTL < time.Second || o.ClaimTTL > maxClaimTTL:
		return errors.New("--claim-ttl must be from 1s to 8760h")
	case o.MaxAwayPorts < 1:
		return errors.New("--claim-max-away-ports must be at least 1")
	}
	return nil
}
