package agent

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"hostports.dev/scheduler/internal/version"
	"hostports.dev/scheduler/pkg/portset"
)

type flags struct {
	kubeconfig, nodeName, nodePortRange, listenAddress string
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
			return serve(command.Context(), f.listenAddress, agent.Handler(), agent.Run)
		},
	}
	set := command.PersistentFlags()
	set.StringVar(&f.nodeName, "node-name", "", "name of this node's Node object (required)")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file; not needed in a pod")
	set.StringVar(&f.listenAddress, "listen-address", "127.0.0.1:9781", "where to serve /metrics, /healthz and /readyz")
	command.Flags().StringVar(&f.nodePortRange, "node-port-range", "30000-32767", "ports of NodePort Services, which are never forwarded")
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	set.AddGoFlag(logging.Lookup("v"))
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
			return serve(command.Context(), f.listenAddress, healthHandler(fine, fine), func(ctx context.Context) error {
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
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: f.kubeconfig}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return options, errors.New("--kubeconfig is required outside a pod, and must name a cluster")
	} else if err != nil {
		return options, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.UserAgent, config.ContentType = component+"/"+version.Version, runtime.ContentTypeProtobuf
	config.QPS, config.Burst = 50, 100
	if options.Client, err = typedv1.NewForConfig(config); err != nil {
		return options, err
	}
	options.Kernel, err = openKernel()
	return options, err
}

// serve answers HTTP requests for as long as run runs.
func serve(ctx context.Context, address string, handler http.Handler, run func(context.Context) error) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen-address: %w", err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error { return errors.Join(run(ctx), server.Close()) })
	return group.Wait()
}
