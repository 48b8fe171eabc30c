package informer

import (
	"context"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
)

func TestRunAfter(t *testing.T) {
	for name, run := range map[string]func(context.Context, cache.SharedIndexInformer){
		"Run":            func(ctx context.Context, i cache.SharedIndexInformer) { i.Run(ctx.Done()) },
		"RunWithContext": func(ctx context.Context, i cache.SharedIndexInformer) { i.RunWithContext(ctx) },
	} {
		for _, outcome := range []error{nil, context.Canceled} {
			synctest.Test(t, func(t *testing.T) {
				client, first := fake.NewClientset(), make(chan error, 1)
				pods := informers.NewSharedInformerFactory(client, 0).Core().V1().Pods().Informer()
				go run(t.Context(), RunAfter(func() error { return <-first }, pods))
				synctest.Wait()
				if early := client.Actions(); len(early) > 0 {
					t.Errorf("%s: asked for %v too early", name, early)
				}
				first <- outcome
				synctest.Wait()
				if asked := len(client.Actions()) > 0; asked != (outcome == nil) {
					t.Errorf("%s: after the outcome %v, the requests are %v", name, outcome, client.Actions())
				}
			})
		}
	}
}
