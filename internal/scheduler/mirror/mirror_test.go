package mirror

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

var (
	errForbidden = apierrors.NewForbidden(v1alpha1.HostPortClaims.GroupResource(), "", errors.New("no right"))
	errTimeout   = errors.New("timeout")
)

func serving(resources ...string) *fake.FakeDiscovery {
	d := &fake.FakeDiscovery{Fake: &clienttesting.Fake{}}
	for _, name := range resources {
		d.Resources = append(d.Resources, &metav1.APIResourceList{GroupVersion: v1alpha1.SchemeGroupVersion.String(), APIResources: []metav1.APIResource{{Name: name}}})
	}
	return d
}

func TestExplain(t *testing.T) {
	for name, c := range map[string]struct {
		err    error
		served []string
		want   error
	}{
		"no right":                 {errForbidden, []string{"hostportclaims"}, errForbidden},
		"no right and no CRD":      {errForbidden, []string{"hostportpools"}, ErrNotServed},
		"no right and no group":    {errForbidden, nil, ErrNotServed},
		"the right but no CRD":     {apierrors.NewNotFound(v1alpha1.HostPortClaims.GroupResource(), ""), nil, ErrNotServed},
		"an API server in trouble": {errTimeout, nil, errTimeout},
	} {
		if got := Explain(c.err, serving(c.served...), v1alpha1.HostPortClaims); !errors.Is(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestStatus(t *testing.T) {
	s := NewStatus("things")
	for i, step := range []struct {
		outcome, want  error
		off, recovered bool
	}{
		{outcome: ErrNotListed, want: ErrNotListed},
		{outcome: errTimeout, want: errTimeout},
		{recovered: true},
		{outcome: errTimeout}, // what was listed still serves
		{},
		{outcome: errForbidden, want: errForbidden},
		{outcome: ErrNotServed, off: true},
		{recovered: true},
	} {
		if recovered := s.Set(step.outcome); !errors.Is(s.Err(), step.want) || s.Off() != step.off || recovered != step.recovered {
			t.Errorf("step %d: the error is %v, off is %t and recovered %t; want %+v", i, s.Err(), s.Off(), recovered, step)
		}
	}
}

// server answers each list with what is sent to it, and ends each watch at once.
type server chan []string

func (s server) List(ctx context.Context, _ metav1.ListOptions) (*v1.PodList, error) {
	list := &v1.PodList{}
	select {
	case names := <-s:
		for _, name := range names {
			list.Items = append(list.Items, v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	case <-ctx.Done():
	}
	return list, ctx.Err()
}

func (server) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, errTimeout
}

func TestFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []string
		lists := make(server)
		await := Source[v1.Pod, *v1.PodList]{
			Client: lists,
			Put:    func(pod *v1.Pod) { calls = append(calls, "+"+pod.Name) },
			Remove: func(name cache.ObjectName) { calls = append(calls, "-"+name.Name) },
			Attempted: func(err error) {
				if err == nil {
					calls = append(calls, "listed")
				}
			},
		}.Follow(t.Context(), func() bool { return true })

		start := time.Now()
		await()
		if await(); time.Since(start) != firstListTimeout {
			t.Errorf("two cycles waited %s for a list that did not come", time.Since(start))
		}
		lists <- []string{"a", "b"}
		lists <- []string{"b"}
		synctest.Wait()
		if want := []string{"+a", "+b", "listed", "+b", "-a", "listed"}; !slices.Equal(calls, want) {
			t.Errorf("got %v, want %v", calls, want)
		}
	})
}
