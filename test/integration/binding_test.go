package integration

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"hostports.dev/scheduler/test/testenv"
)

// delayer holds a pod at the extension point that the pod is named after, as Coscheduling
// does in Permit and VolumeBinding in PreBind, until the scheduler has seen it nominated.
type delayer struct{ fwk.Handle }

func (delayer) Name() string { return "Delayer" }

func (d delayer) awaitNomination(ctx context.Context, pod *v1.Pod) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, testenv.Patience, true, func(context.Context) (bool, error) {
		cached, err := d.SharedInformerFactory().Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
		return err == nil && cached.Status.NominatedNodeName != "", err
	})
}

func (d delayer) Permit(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if pod.Name != "permit" {
		return nil, 0
	}
	go func() {
		if d.awaitNomination(context.WithoutCancel(ctx), pod) == nil {
			d.GetWaitingPod(pod.UID).Allow(d.Name())
		}
	}()
	return fwk.NewStatus(fwk.Wait), testenv.Patience
}

func (delayer) PreBindPreFlight(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	if pod.Name != "prebind" {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return &fwk.PreBindPreFlightResult{}, nil
}

func (d delayer) PreBind(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	return fwk.AsStatus(d.awaitNomination(ctx, pod))
}

// bindingsRefused returns how many Bindings the API server has answered with 409.
func (e env) bindingsRefused() (count int) {
	metrics, err := cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(e.Context())
	e.must(err)
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, `apiserver_request_total{code="`+strconv.Itoa(http.StatusConflict)) && strings.Contains(line, `subresource="binding"`) {
			count, err = strconv.Atoi(strings.Fields(line)[1])
			e.must(err)
		}
	}
	return count
}

func TestPodThatWaitedTakesOneBinding(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	config := withPlugin(poolConfig("7000-7001"), "Delayer")
	e.schedule(config, app.WithPlugin("Delayer", func(_ context.Context, _ runtime.Object, h fwk.Handle) (fwk.Plugin, error) { return delayer{h}, nil }))
	for _, point := range []string{"permit", "prebind"} {
		before := e.bindingsRefused()
		e.port(e.binds(e.pod(point, "p: tcp")), "p")
		if conflicts := e.bindingsRefused() - before; conflicts != 0 {
			t.Errorf("after a wait in %s, %d Bindings met a conflict", point, conflicts)
		}
	}
}

// This runs the program, because a process registers the queue's metrics only if its first scheduler has the gate.
func TestBindJoinsTheQueueOfAPICalls(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	scheduler := startEarly(t, cluster, poolConfig("7000"), "--feature-gates=SchedulerAsyncAPICalls=true")
	scheduler.startServer(t)
	first := e.gets(e.binds(e.pod("first", "p: tcp")), 7000)
	second := e.waits(e.pod("second", "p: tcp"), exhausted)
	cluster.Delete(t, first)
	e.gets(second, 7000)
	testenv.Eventually(t, func() error {
		return scheduler.serves("/metrics", `scheduler_async_api_call_execution_total{call_type="pod_binding",result="success"} 2`)
	})
}
