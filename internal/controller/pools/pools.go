// Package pools owns what the controller writes about pools: their status and metrics,
// the default pool of a new installation, and the summary that admission reads.
package pools

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/source"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// Options are the chart's values that bear on pools.
type Options struct {
	// DefaultPorts are the ports of the pool that an installation starts with, or "" for no pool.
	DefaultPorts string
	// Summary says whether a policy reads the HostPortPoolSummary.
	Summary bool
}

// all is the only key of these loops, each of which works on all pools at once.
type all struct{}

type queue = loop.Queue[all]

// Add registers the loops pools, default_pool and pool_summary.
func Add(env loop.Env, o Options) error {
	return errors.Join(addReporter(env), addDefault(env, o.DefaultPorts), addSummary(env, o.Summary))
}

// poolSources start a loop at first, and again whenever the pools that serve may have changed.
func poolSources(env loop.Env) []source.TypedSource[all] {
	sources := []source.TypedSource[all]{loop.Once(all{})}
	if env.Args.PoolSource != config.PoolSourceAPI {
		return sources
	}
	return append(sources, loop.Watch(env, &v1alpha1.HostPortPool{}, func(_ context.Context, before, after *v1alpha1.HostPortPool, q queue) {
		if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
			q.Add(all{})
		} else {
			q.AddAfter(all{}, period) // someone else may have written the status
		}
	}))
}
