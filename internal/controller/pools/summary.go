package pools

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hostports.dev/scheduler/internal/controller/loop"
	"hostports.dev/scheduler/internal/controller/view"
	portpools "hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	summaryName = "cluster"
	pageBytes   = 256 / 8
)

// summarizer writes the HostPortPoolSummary.
type summarizer struct {
	loop.Env
	stale prometheus.Gauge
}

func addSummary(env loop.Env, wanted bool) error {
	s := newSummarizer(env) // the metric is there either way, for the dashboard
	if !wanted {
		return nil
	}
	return loop.Add(env, loop.Loop[all]{Name: "pool_summary", Reconcile: s.reconcile, Sources: poolSources(env)})
}

func newSummarizer(env loop.Env) summarizer {
	return summarizer{env, promauto.With(env.Metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "hostports_pool_summary_stale", Help: "1 if the last attempt to bring the HostPortPoolSummary up to date failed.",
	})}
}

// reconcile comes back by itself, to restore a summary that was edited or deleted. A watch would not notice the loss of its CRD.
func (s summarizer) reconcile(ctx context.Context, _ all) (reconcile.Result, error) {
	if err := s.write(ctx); err != nil {
		s.stale.Set(1)
		return reconcile.Result{}, fmt.Errorf("writing the HostPortPoolSummary, without which admission may let a static port into a pool: %w", err)
	}
	s.stale.Set(0)
	return reconcile.Result{RequeueAfter: period}, nil
}

func (s summarizer) write(ctx context.Context) error {
	table, err := view.Pools(ctx, s.Client, s.Args)
	if err != nil {
		return err
	}
	want, stored := summarize(table.Serving()), &v1alpha1.HostPortPoolSummary{}
	switch err := s.Live.Get(ctx, client.ObjectKeyFromObject(want), stored); {
	case apierrors.IsNotFound(err):
		return s.Client.Create(ctx, want)
	case err != nil:
		return err
	case stored.Pools == want.Pools && stored.Bitmap == want.Bitmap && len(stored.ManagedFields) == 0:
		return nil
	}
	// One empty entry clears the managed fields, which every new pod would pay for too.
	stored.Pools, stored.Bitmap, stored.ManagedFields = want.Pools, want.Bitmap, make([]metav1.ManagedFieldsEntry, 1)
	return s.Client.Update(ctx, stored)
}

func summarize(serving []*portpools.Pool) *v1alpha1.HostPortPoolSummary {
	var entries, pages []string
	var bitmap [(portset.MaxPort + 1) / 8]byte
	for _, pool := range serving {
		entries = append(entries, pool.Name+"="+pool.Ports.String())
		for _, r := range pool.Ports.Ranges() {
			for port := int(r.First); port <= int(r.Last); port++ {
				bitmap[port/8] |= 0x80 >> (port % 8)
			}
		}
	}
	for page := range slices.Chunk(bitmap[:], pageBytes) {
		pages = append(pages, uniformPages.Replace(hex.EncodeToString(page)))
	}
	return &v1alpha1.HostPortPoolSummary{ObjectMeta: metav1.ObjectMeta{Name: summaryName}, Pools: strings.Join(entries, " "), Bitmap: strings.Join(pages, ",")}
}

var uniformPages = strings.NewReplacer(strings.Repeat("00", pageBytes), "-", strings.Repeat("ff", pageBytes), "+")
