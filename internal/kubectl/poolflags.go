package kubectl

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hostports.dev/scheduler/internal/kubectl/cluster"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// poolFlags supply the pools where the cluster does not show them.
type poolFlags struct {
	file  string
	pools []string
}

func (f *poolFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "scheduler-config", "", "Take the pools from this KubeSchedulerConfiguration file, not from the cluster's")
	cmd.Flags().StringArrayVar(&f.pools, "pool", nil, "Take a pool to be NAME=PORTS, such as default=20000-29999, and ignore the cluster's; repeat for more")
	cmd.MarkFlagsMutuallyExclusive("scheduler-config", "pool")
}

func (f *poolFlags) catalog(ctx context.Context, reader *cluster.Reader) (*cluster.Catalog, error) {
	if f.file != "" {
		data, err := os.ReadFile(f.file)
		if err != nil {
			return nil, err
		}
		given, err := cluster.ParseConfig(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.file, err)
		}
		return reader.Catalog(ctx, given)
	}
	if len(f.pools) == 0 {
		return reader.Catalog(ctx, nil)
	}
	// The cluster's NodePort range is not known, so no pool is refused for it.
	args := config.HostPortsArgs{NodePortRange: new("")}
	for _, pool := range f.pools {
		name, ports, ok := strings.Cut(pool, "=")
		if !ok {
			return nil, fmt.Errorf("--pool %q: write NAME=PORTS, such as default=20000-29999", pool)
		}
		args.Pools = append(args.Pools, config.Pool{Name: strings.TrimSpace(name), PoolSpec: v1alpha1.PoolSpec{Ports: ports}})
	}
	args.SetDefaults()
	if errs := args.Validate(nil); len(errs) > 0 {
		return nil, fmt.Errorf("--pool: %w", errs.ToAggregate())
	}
	return &cluster.Catalog{Profiles: []cluster.Profile{{Args: args}}}, nil
}
