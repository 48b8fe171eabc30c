package binding

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"
	fwk "k8s.io/kube-scheduler/framework"
	apicalls "k8s.io/kubernetes/pkg/scheduler/framework/api_calls"
)

// dispatch runs the commit in the dispatcher's queue, as DefaultBinder runs its call.
// The queue drops a status patch that still waits for this pod, and lets one that has
// been sent finish first. Otherwise that patch could mark a bound pod as unschedulable.
func (b *Binding) dispatch(ctx context.Context) error {
	finished := make(chan error, 1)
	call := &commitCall{apicalls.NewPodBindingCall(b.object(b.Pod.ResourceVersion)), func() error { return b.commit(ctx) }}
	if err := b.Dispatcher.Add(call, fwk.APICallOptions{OnFinish: finished}); err != nil {
		return err
	}
	select {
	case err := <-finished:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commitCall is the scheduler's own binding call, with the commit in place of its one request.
type commitCall struct {
	*apicalls.PodBindingCall
	commit func() error
}

func (c *commitCall) Execute(context.Context, kubernetes.Interface) error { return c.commit() }

// Merge refuses to replace an earlier call, whose caller would then give its ports
// back before it knew the outcome.
func (c *commitCall) Merge(fwk.APICall) error { return errors.New("the pod is already being bound") }
