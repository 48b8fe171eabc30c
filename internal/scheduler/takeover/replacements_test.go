package takeover

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/kube/informer"
)

// oneHandler is an informer whose events the test sends itself.
type oneHandler struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (o *oneHandler) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	o.handler = h
	return nil, nil
}

func (o *oneHandler) AddEventHandlerWithResyncPeriod(h cache.ResourceEventHandler, _ time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return o.AddEventHandler(h)
}

func (o *oneHandler) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return o.AddEventHandler(h)
}

func TestSplitReplacements(t *testing.T) {
	pod := func(uid types.UID) *v1.Pod { return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "gs-0", UID: uid}} }
	uid := func(pod *v1.Pod) types.UID {
		if pod == nil {
			return "none"
		}
		return pod.UID
	}
	var got []string
	record := informer.OnChange(func(before, after *v1.Pod) { got = append(got, fmt.Sprintf("%s to %s", uid(before), uid(after))) })
	inner := &oneHandler{}
	pods := splitReplacements(inner)
	for name, add := range map[string]func(){
		"AddEventHandler":                 func() { _, _ = pods.AddEventHandler(record) },
		"AddEventHandlerWithResyncPeriod": func() { _, _ = pods.AddEventHandlerWithResyncPeriod(record, 0) },
		"AddEventHandlerWithOptions":      func() { _, _ = pods.AddEventHandlerWithOptions(record, cache.HandlerOptions{}) },
	} {
		got = nil
		add()
		inner.handler.OnUpdate(pod("old"), pod("old"))
		inner.handler.OnUpdate(pod("old"), pod("new"))
		inner.handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: pod("new")})
		if want := []string{"old to old", "old to none", "none to new", "new to none"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
