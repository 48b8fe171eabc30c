package livepools

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

// reads is a read of objects, each written as NAME=PORTS.
func reads(specs ...string) func(*state) {
	var objects []*v1alpha1.HostPortPool
	for _, spec := range specs {
		name, ports, _ := strings.Cut(spec, "=")
		objects = append(objects, &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(spec)}, Spec: v1alpha1.PoolSpec{Ports: ports}})
	}
	return func(s *state) { s.read(objects) }
}

func fails(err error) func(*state) { return func(s *state) { s.failed(err) } }

func sees(crd types.UID) func(*state) { return func(s *state) { s.sawCRD(crd) } }

// passes moves the test's fake clock.
func passes(d time.Duration) func(*state) { return func(*state) { time.Sleep(d) } }

func describe(table *pools.Table) string {
	var words []string
	for _, pool := range table.Serving() {
		words = append(words, fmt.Sprint(pool.Name, "=", pool.Ports))
	}
	if err := table.Err(); err != nil {
		words = append(words, err.Error())
	}
	return strings.Join(words, " ")
}

func TestWhichPoolsServe(t *testing.T) {
	const builtIn = "default=20000-29999"
	noCRD, timeout := pools.ErrNoCRD, errors.New("timeout")
	forbidden := apierrors.NewForbidden(v1alpha1.HostPortPools.GroupResource(), "", errors.New("no"))
	type step struct {
		do   func(*state)
		want string
	}
	for name, steps := range map[string][]step{
		"a deleted replacement gives the built-in pool back": {
			{reads("default=7000"), "default=7000"}, {reads(), builtIn},
		},
		"one that went with the CRD does not": {
			{reads("default=7000"), "default=7000"}, {fails(noCRD), noCRD.Error()}, {reads(), ""}, {passes(time.Hour), ""},
			{fails(noCRD), noCRD.Error()}, {reads("a=8000"), "a=8000"}, {passes(time.Hour), "a=8000"},
			{reads("default=7001"), "default=7001"}, {reads(), builtIn},
		},
		"nor one that had only its ports": {
			{reads("a=20000"), "a=20000"}, {fails(noCRD), noCRD.Error()}, {reads(), ""}, {passes(time.Hour), ""},
		},
		"nor if the CRD is replaced between two reads": {
			{reads("default=7000"), "default=7000"}, {sees("old"), "default=7000"}, {sees("old"), "default=7000"},
			{sees("new"), noCRD.Error()}, {reads(), ""}, {passes(time.Hour), ""},
		},
		"a later leader leaves time to restore the pools": {
			{fails(noCRD), noCRD.Error()}, {passes(time.Hour), noCRD.Error()}, {fails(noCRD), noCRD.Error()},
			{reads("a=8000"), "a=8000"}, {passes(restoreTime - time.Second), "a=8000"}, {passes(time.Second), "a=8000 " + builtIn},
		},
		"the end of that time opens nothing if the CRD has gone again": {
			{fails(noCRD), noCRD.Error()}, {reads(), ""}, {fails(noCRD), noCRD.Error()}, {passes(time.Hour), noCRD.Error()},
		},
		"a lost right closes every pool until it is back": {
			{reads("a=8000"), "a=8000 " + builtIn}, {fails(forbidden), forbidden.Error()}, {fails(timeout), forbidden.Error()}, {reads("a=8000"), "a=8000 " + builtIn},
		},
		"the last pools outlast an API server in trouble": {
			{fails(timeout), "timeout"}, {reads("default=7000"), "default=7000"}, {fails(timeout), "default=7000"}, {reads("default=7000"), "default=7000"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				announced := make(chan struct{}, len(steps))
				s, last := newState(klog.Logger{}, portset.Set{}, func(_, _ *pools.Table) { announced <- struct{}{} }), errNotRead.Error()
				for i, step := range steps {
					before := len(announced)
					step.do(s)
					synctest.Wait()
					if got := describe(s.Table()); got != step.want {
						t.Fatalf("step %d: got %q, want %q", i, got, step.want)
					}
					if got, want := len(announced) > before, step.want != last; got != want {
						t.Fatalf("step %d: announced a change: %t, want %t", i, got, want)
					}
					last = step.want
				}
			})
		})
	}
}

func TestTableWaitsForTheFirstReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newState(klog.Logger{}, portset.Set{}, func(_, _ *pools.Table) {})
		time.AfterFunc(time.Second, func() { reads("default=7000")(s) })
		if got := describe(s.Table()); got != "default=7000" {
			t.Errorf("before a slow read, got %q", got)
		}

		s, start := newState(klog.Logger{}, portset.Set{}, func(_, _ *pools.Table) {}), time.Now()
		for range 2 {
			if err := s.Table().Err(); !errors.Is(err, errNotRead) || time.Since(start) != firstReadTimeout {
				t.Errorf("with no read, got %v after %s", err, time.Since(start))
			}
		}
	})
}
