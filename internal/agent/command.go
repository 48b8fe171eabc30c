package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/kube/serving"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/version"
)

type flags struct {
	kubeconfig, nodeName, nodePortRange, listenAddress string
	podCIDRs                                           []string
}

// NewCommand returns the agent's command line.
func NewCommand() *cobra.Command {
	var f flags
	command := &cobra.Command{
		Use:               "agent --node-name NAME",
		Short:             "Forward the host ports of this node's pods",
		Long:              "The agent forwards each port that hostport-scheduler assigned to a pod-network pod on this node.\nIt runs in the node's network namespace, with the capability NET_ADMIN.",
		Version:           version.Version,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			klog.FromContext(command.Context()).Info("Starting", "version", version.Version, "node", options.NodeName)
			agent := New(options)
			return serving.While(command.Context(), f.listenAddress, agent.Handler(), agent.Run)
		},
	}
	set := command.PersistentFlags()
	set.StringVar(&f.nodeName, "node-name", "", "name of this node's Node object (required)")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file; not needed in a pod")
	set.StringVar(&f.listenAddress, "listen-address", "127.0.0.1:9781", "where to serve /metrics, /healthz and /readyz")
	command.Flags().StringVar(&f.nodePortRange, "node-port-range", "30000-32767", "ports of NodePort Services, which are never forwarded")
	command.Flags().StringSliceVar(&f.podCIDRs, "pod-cidrs", nil, "the cluster's pod networks, to which symmetric ports send unchanged; the default is the nodes' podCIDRs")
	serving.AddVerbosity(set)
	command.AddCommand(newCleanupCommand(&f))
	return command
}

func newCleanupCommand(f *flags) *cobra.Command {
	var stay bool
	command := &cobra.Command{
		Use:   "cleanup --node-name NAME",
		Short: "Remove the forwards, and the node's label and annotations",
		Long:  "Cleanup removes the agent's nftables table and the node's label and annotations, and closes the\nreadiness gates that the agent opened. Stop the agent first, or it will put them back.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			if err := Cleanup(command.Context(), options); err != nil {
				return err
			}
			klog.FromContext(command.Context()).Info("Cleaned up", "node", options.NodeName)
			if !stay {
				return nil
			}
			fine := func() error { return nil }
			return serving.While(command.Context(), f.listenAddress, serving.Health(fine, fine), func(ctx context.Context) error {
				<-ctx.Done()
				return nil
			})
		},
	}
	command.Flags().BoolVar(&stay, "stay", false, "afterwards, report ready until stopped, as a DaemonSet's pod must")
	return command
}

func (f *flags) options() (Options, error) {
	// The kubelet reads a host name in the same way.
	options := Options{NodeName: strings.ToLower(strings.TrimSpace(f.nodeName)), Clock: clock.RealClock{}}
	if options.NodeName == "" {
		return options, errors.New("--node-name is required: give the name of this node's Node object")
	}
	var err error
	if options.NodePorts, err = portset.Parse(f.nodePortRange); err != nil {
		return options, fmt.Errorf("--node-port-range: %w", err)
	}
	for _, cidr := range f.podCIDRs {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(cidr))
		if err != nil {
			return options, fmt.Errorf("--pod-cidrs: %w", err)
		}
		options.PodNetworks = append(options.PodNetworks, prefix.Masked())
	}
	config, err := serving.Config(f.kubeconfig, component)
	if err != nil {
		return options, err
	}
	config.QPS, config.Burst = 50, 100
	if options.Client, err = typedv1.NewForConfig(config); err != nil {
		return options, err
	}
	options.Kernel, options.Sources, err = openKernel()
	return options, err
}
