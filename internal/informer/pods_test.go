package informer

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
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
	record := OnChange(func(before, after *v1.Pod) { got = append(got, fmt.Sprintf("%s to %s", uid(before), uid(after))) })
	inner := &oneHandler{}
	pods := SplitReplacements(inner)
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

func TestAfterFirstList(t *testing.T) {
	var got []string
	handler := AfterFirstList(OnChange(func(before, after *string) { got = append(got, *cmp.Or(after, before)) }))
	handler.OnAdd(new("listed"), true)
	handler.OnAdd(new("added"), false)
	handler.OnUpdate(new("listed"), new("updated"))
	handler.OnDelete(new("deleted"))
	if want := []string{"added", "updated", "deleted"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFreshPods(t *testing.T) {
	for asked, want := range map[string]string{"0": "", "": "", "42": "42"} {
		client := fake.NewClientset()
		if _, err := FreshPods(client).CoreV1().Pods("ns").List(t.Context(), metav1.ListOptions{ResourceVersion: asked}); err != nil {
			t.Fatal(err)
		}
		if got := client.Actions()[0].(clienttesting.ListActionImpl).ListOptions.ResourceVersion; got != want {
			t.Errorf("a list for version %q asked for %q, want %q", asked, got, want)
		}
	}
}
