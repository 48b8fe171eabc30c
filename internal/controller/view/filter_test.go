package view

import (
	"context"
	"errors"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func TestHoldersFollowTheInformer(t *testing.T) {
	var f Filter
	store := f.NewInformer(&cache.ListWatch{}, &v1.Pod{}, 0, cache.Indexers{}).GetStore()
	for _, step := range []struct {
		change           func(any) error
		name, node, want string
	}{
		{store.Add, "a", "", "[]"},
		{store.Update, "a", "n", "[{/a [80/TCP]}]"},
		{store.Add, "b", "other", "[{/a [80/TCP]}]"},
		{store.Delete, "a", "n", "[]"},
	} {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: step.name}, Spec: v1.PodSpec{NodeName: step.node, Containers: []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}}}
		stored, err := Shrink(pod)
		if err := errors.Join(err, step.change(stored)); err != nil || fmt.Sprint(f.Holders("n")) != step.want || len(f.Holders("")) > 0 {
			t.Errorf("after %s on %q, the holders are %v, %v; want %s", step.name, step.node, f.Holders("n"), err, step.want)
		}
	}
}

// The informer lists through this pager.
func TestExpiredListIsNotTakenForAWholeOne(t *testing.T) {
	var f Filter
	pods := f.pods(&cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.Continue != "" {
			return nil, apierrors.NewResourceExpired("compacted")
		}
		return &v1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}}, nil
	}})
	if list, _, err := pager.New(cache.ToListerWatcherWithContext(pods).ListWithContext).ListWithAlloc(t.Context(), metav1.ListOptions{}); err == nil {
		t.Errorf("got %v and no error", list)
	}
}

func TestFilterDropsThePodsThatDoNotMatter(t *testing.T) {
	var f Filter
	claims := f.NewInformer(&cache.ListWatch{}, &v1alpha1.HostPortClaim{}, 0, nil).GetStore()
	if err := claims.Add(&v1alpha1.HostPortClaim{ObjectMeta: metav1.ObjectMeta{Name: "claimed"}}); err != nil {
		t.Fatal(err)
	}
	annotated := func(key string) v1.Pod {
		return v1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: "udp"}}}
	}
	for name, c := range map[string]struct {
		pod     v1.Pod
		matters bool
	}{
		"plain":    {annotated("note"), false},
		"request":  {annotated("request.hostports.dev/a"), true},
		"misspelt": {annotated("requests.hostport.dev/a"), true},
		"static":   {v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}}}, true},
		"agent":    {v1.Pod{Spec: v1.PodSpec{HostNetwork: true, ServiceAccountName: "hostport-agent"}}, true},
		"claimed":  {v1.Pod{}, true},
	} {
		c.pod.Name = name
		_, added := f.dropOthers(watch.Event{Type: watch.Added, Object: &c.pod})
		_, changed := f.dropOthers(watch.Event{Type: watch.Modified, Object: &c.pod})
		_, deleted := f.dropOthers(watch.Event{Type: watch.Deleted, Object: &c.pod})
		if added != c.matters || changed != c.matters || deleted != c.matters {
			t.Errorf("%s: the informer sees it added: %t, changed: %t, deleted: %t", name, added, changed, deleted)
		}
	}

	pod := annotated("request.hostports.dev/a")
	f.dropOthers(watch.Event{Type: watch.Added, Object: &pod})
	pod.Annotations = nil
	for _, want := range []bool{true, false} {
		if event, passes := f.dropOthers(watch.Event{Type: watch.Modified, Object: &pod}); passes != want || event.Type != watch.Deleted {
			t.Errorf("after the pod has lost its request, %s passes: %t", event.Type, passes)
		}
	}
}
