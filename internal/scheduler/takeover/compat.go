//go:build !kube134

package takeover

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// WaitForCacheSyncWithContext is WaitForCacheSync in the form that Kubernetes 1.34 lacks.
func (f factory) WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult {
	return cache.SyncResult{Synced: f.WaitForCacheSync(ctx.Done()), Err: context.Cause(ctx)}
}
