package informer

import (
	"context"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// RunAfter makes an informer call first when it is started, before it asks the
// API server for anything. If first fails, the informer never runs or syncs.
func RunAfter(first func() error, informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	return lateInformer{informer, first}
}

type lateInformer struct {
	cache.SharedIndexInformer
	first func() error
}

// Run is what the factories of older client-go releases call.
func (l lateInformer) Run(stop <-chan struct{}) { l.RunWithContext(wait.ContextForChannel(stop)) }

func (l lateInformer) RunWithContext(ctx context.Context) {
	if l.first() == nil {
		l.SharedIndexInformer.RunWithContext(ctx)
	}
}
