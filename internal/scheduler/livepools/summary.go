package livepools

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/scheduler/metrics"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

const (
	summaryName = "cluster"
	pageBytes   = 256 / 8
	// summaryPeriod is how soon a failed write is retried, and a deleted or edited summary restored.
	summaryPeriod = 5 * time.Second
)

// KeepSummary writes the HostPortPoolSummary after each change of the pools, until ctx
// ends. It starts once leading is true. Scheduling never waits for it.
func (s *Source) KeepSummary(ctx context.Context, leading cache.InformerSynced) {
	if !cache.WaitForCacheSync(ctx.Done(), leading) {
		return
	}
	for failing := false; ctx.Err() == nil; {
		err := s.writeSummary(ctx)
		if err != nil && !failing {
			klog.FromContext(ctx).Error(err, "Cannot write the HostPortPoolSummary, so admission may not know which static ports are inside a pool: apply this release's chart")
		}
		if failing = err != nil; failing {
			metrics.PoolSummaryStale.Set(1)
		} else {
			metrics.PoolSummaryStale.Set(0)
		}
		select {
		case <-ctx.Done():
		case <-s.unsummarized:
		case <-time.After(summaryPeriod):
		}
	}
}

func (s *Source) writeSummary(ctx context.Context) error {
	serving, known := s.servingObjects()
	if !known {
		return nil // the last summary stays, so that the loss of the pools opens nothing
	}
	ctx, cancel := context.WithTimeout(ctx, 2*summaryPeriod)
	defer cancel()
	want := summarize(serving)
	stored, err := s.summaries.Get(ctx, summaryName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = s.summaries.Create(ctx, want, metav1.CreateOptions{})
	case err == nil && (stored.Pools != want.Pools || stored.Bitmap != want.Bitmap || len(stored.ManagedFields) > 0):
		// One empty entry clears the managed fields, which every new pod would pay for too.
		stored.Pools, stored.Bitmap, stored.ManagedFields = want.Pools, want.Bitmap, make([]metav1.ManagedFieldsEntry, 1)
		_, err = s.summaries.Update(ctx, stored, metav1.UpdateOptions{})
	}
	return err
}

func summarize(serving []*pools.Pool) *v1alpha1.HostPortPoolSummary {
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
