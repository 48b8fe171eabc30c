package integration

import (
	"context"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"hostports.dev/scheduler/test/testenv"
)

// A factory starts each informer once, so the takeover must not depend on the pod informer's start.
func TestTakeoverOutlastsAPluginThatStartsTheInformers(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	pod := cluster.Create(t, e.pod("waiting", "p: tcp"))
	writes, err := cluster.Client.CoreV1().Pods(e.namespace).Watch(t.Context(), metav1.SingleObject(pod.ObjectMeta))
	e.must(err)
	defer writes.Stop()

	e.schedule(withSaboteur("7000"), app.WithPlugin("Saboteur", func(ctx context.Context, _ runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
		h.SharedInformerFactory().Start(ctx.Done())
		h.SharedInformerFactory().WaitForCacheSync(ctx.Done())
		return saboteur{}, nil
	}))
	e.gets(pod, 7000)
	if first := (<-writes.ResultChan()).Object.(*v1.Pod); !strings.Contains(testenv.WhyPending(first), "taking over") {
		t.Errorf("the first write was not the fence: %v", first.Status.Conditions)
	}
}
