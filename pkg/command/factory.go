package command

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/fence"
	"hostports.dev/scheduler/internal/informer"
)

// fencedFactory is kube-scheduler's informer factory, with a pod informer that ports
// can be allocated from. It takes over from any earlier scheduler process before it
// lists the pods, while the other caches fill. app.Run starts it once this process leads.
type fencedFactory struct {
	informers.SharedInformerFactory
	ctx      context.Context
	client   kubernetes.Interface
	profiles sets.Set[string]
	hold     time.Duration

	takingOver sync.Mutex
	err        error // set if the scheduler was stopped during the takeover
}

func newFencedFactory(ctx context.Context, client kubernetes.Interface) *fencedFactory {
	f := &fencedFactory{SharedInformerFactory: informers.NewSharedInformerFactory(client, 0), ctx: ctx, client: client}
	f.InformerFor(&v1.Pod{}, func(client kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
		pods := stockInformerFactory(informer.FreshPods(client)).Core().V1().Pods().Informer()
		return informer.RunAfter(f.awaitTakeover, informer.SplitReplacements(pods))
	})
	return f
}

// Start takes over even if a plugin has started the informers already.
func (f *fencedFactory) Start(stop <-chan struct{}) {
	f.takingOver.Lock()
	defer f.takingOver.Unlock()
	f.SharedInformerFactory.Start(stop)
	if len(f.profiles) > 0 {
		time.Sleep(f.hold)
		f.err = fence.TakeOver(f.ctx, f.client, f.profiles)
	}
}

func (f *fencedFactory) awaitTakeover() error {
	f.takingOver.Lock()
	defer f.takingOver.Unlock()
	return f.err
}
