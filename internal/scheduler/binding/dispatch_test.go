package binding

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	apidispatcher "k8s.io/kubernetes/pkg/scheduler/backend/api_dispatcher"
	apicalls "k8s.io/kubernetes/pkg/scheduler/framework/api_calls"
	schedulermetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
)

// slowPatch is a status patch that is answered when its channel is closed.
type slowPatch struct {
	*apicalls.PodStatusPatchCall
	answer chan struct{}
}

func (p slowPatch) Execute(context.Context, kubernetes.Interface) error {
	<-p.answer
	return nil
}

func TestBindingWaitsForAStatusPatchInFlight(t *testing.T) {
	schedulermetrics.Register()
	synctest.Test(t, func(t *testing.T) {
		dispatcher := apidispatcher.New(nil, 1, apicalls.Relevances)
		dispatcher.Run(klog.Background())
		defer dispatcher.Close()
		b, s := newBinding(refused(errForbidden))
		b.Dispatcher = dispatcher
		patch := slowPatch{apicalls.NewPodStatusPatchCall(b.Pod, nil, &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: "n1"}), make(chan struct{})}
		if err := dispatcher.Add(patch, fwk.APICallOptions{}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()

		result := make(chan error)
		go func() { result <- b.Commit(t.Context()) }()
		synctest.Wait()
		if err := b.Commit(t.Context()); err == nil || len(s.sent) > 0 {
			t.Errorf("before the patch was answered, %d Bindings were sent, and a second commit returned %v", len(s.sent), err)
		}
		close(patch.answer)
		if err := <-result; !errors.Is(err, errForbidden) {
			t.Errorf("got %v, want the server's refusal", err)
		}
	})
}
