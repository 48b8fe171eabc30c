package controller

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/controller/uninstall"
	"hostports.dev/scheduler/internal/kube/collector"
	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/internal/ports/claims"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/version"
	"hostports.dev/scheduler/pkg/apis/config"
)

// NewCommand returns the controller's command line.
func NewCommand() *cobra.Command {
	var o Options
	var kubeconfig, schedulerArgs string
	command := &cobra.Command{
		Use:               "controller",
		Short:             "Admit pods with host port requests, publish their ports in Services, and keep claims, pools and capacity",
		Version:           version.Version,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) (err error) {
			log.SetLogger(klog.Background())
			if err := o.complete(schedulerArgs); err != nil {
				return err
			}
			if o.Config, err = serving.Config(kubeconfig, Name); err == nil {
				o.Config.ContentType = "" // controller-runtime then picks protobuf for each kind that has it
				o.Config.QPS, o.Config.Burst = 500, 1000
			}
			return err
		},
		RunE: func(command *cobra.Command, _ []string) error {
			// A large heap stays near what the caches hold. Most garbage is other people's pods, which die young.
			collector.Pace{MinHeap: 48 << 20, MinPercent: 25}.Keep()
			klog.FromContext(command.Context()).Info("Starting", "version", version.Version)
			return Run(command.Context(), o)
		},
	}
	shared := command.PersistentFlags()
	shared.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file; not needed in a pod")
	shared.StringVar(&o.Namespace, "lease-namespace", "kube-system", "namespace of the controller's Lease, ConfigMap and Secret")
	shared.StringVar(&o.Webhook.SchedulerLease, "scheduler-lease", "hostport-scheduler", "name of the scheduler's Lease in kube-system")
	serving.AddVerbosity(shared)

	flags := command.Flags()
	o.Webhook.AddFlags(flags)
	flags.StringVar(&o.ListenAddress, "listen-address", "127.0.0.1:9782", "where to serve /metrics, /healthz and /readyz")
	flags.StringVar(&o.Webhook.Address, "webhook-address", "", "where to serve the admission webhook for the Service "+Name)
	flags.StringVar(&o.Webhook.URL, "webhook-url", "", "serve the webhook at this URL instead, such as https://127.0.0.1:9443, and point the API server at it")
	flags.DurationVar(&o.Webhook.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long the webhook goes on answering after SIGTERM, while the Service drops this replica")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "how long a standby waits for a leader that has gone silent")
	flags.StringVar(&schedulerArgs, "scheduler-args", "{poolSource: API}", "the scheduler's HostPortsArgs in YAML or JSON, for its pools and addressPreference")
	flags.StringVar(&o.DefaultPool, "default-pool", config.DefaultPool().Ports, "the ports of the HostPortPool named default, which is created once; empty for none")
	flags.DurationVar(&o.Terms.TTL, "claim-ttl", claims.DefaultTerms.TTL, "how long a claim lasts once its pod is away")
	flags.DurationVar(&o.Terms.NodeWait, "claim-node-wait", claims.DefaultTerms.NodeWait, "how long a pod waits for the node of its claim")
	// Cobra would otherwise take the global flag of that name, in a program that also links the scheduler.
	flags.Bool("version", false, "print the version")
	command.AddCommand(newCleanupCommand(&o))
	return command
}

func newCleanupCommand(o *Options) *cobra.Command {
	var patience time.Duration
	command := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove what an installation leaves behind: its EndpointSlices, Leases and Secret, and all that it wrote on nodes",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return uninstall.Run(command.Context(), o.Config, uninstall.Options{Namespace: o.Namespace, SchedulerLease: o.Webhook.SchedulerLease, Patience: patience})
		},
	}
	command.Flags().DurationVar(&patience, "timeout", 3*time.Minute, "how long to wait for the nodes to remove their forwarding rules")
	return command
}

// maxClaimTime is within what the CRD lets a claim say.
const maxClaimTime = 365 * 24 * time.Hour

func (o *Options) complete(schedulerArgs string) error {
	if err := yaml.UnmarshalStrict([]byte(schedulerArgs), &o.Args); err != nil {
		return fmt.Errorf("--scheduler-args: %w", err)
	}
	o.Args.SetDefaults()
	defaultPorts, portsErr := portset.Parse(o.DefaultPool)
	switch errs := o.Args.Validate(nil); {
	case len(errs) > 0:
		return fmt.Errorf("--scheduler-args: %w", errs.ToAggregate())
	case portsErr != nil:
		return fmt.Errorf("--default-pool: %w", portsErr)
	case o.Terms.TTL < time.Second || o.Terms.TTL > maxClaimTime:
		return errors.New("--claim-ttl must be from 1s to 8760h")
	case o.Terms.NodeWait < 0 || o.Terms.NodeWait > maxClaimTime:
		return errors.New("--claim-node-wait must be from 0s to 8760h")
	case o.Webhook.MaxKeptPorts < 1:
		return errors.New("--claim-max-away-ports must be at least 1")
	}
	o.DefaultPool = defaultPorts.String()
	return nil
}
