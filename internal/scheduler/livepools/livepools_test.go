package livepools

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/scheduler/mirror"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func TestTableFollowsTheObjectsAndTheLists(t *testing.T) {
	args, changes := &config.HostPortsArgs{PoolSource: config.PoolSourceAPI}, 0
	args.SetDefaults()
	s := NewStore(args, func(_, _ *pools.Table) { changes++ })
	put := func(generation int64, ports string) func() {
		return func() {
			s.Put(&v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: "default", Generation: generation}, Spec: v1alpha1.PoolSpec{Ports: ports}})
		}
	}
	listed := func(err error) func() { return func() { s.Attempted(err) } }
	forbidden := apierrors.NewForbidden(v1alpha1.HostPortPools.GroupResource(), "", errors.New("no right"))
	for _, step := range []struct {
		name    string
		do      func()
		want    string // the default pool's ports, or part of the table's error
		changes int
	}{
		{"part of the first list", put(1, "7000"), "not listed", 0},
		{"its end", listed(nil), "7000", 1},
		{"a new status", put(1, "7000"), "7000", 0},
		{"an edit", put(2, "7001"), "7001", 1},
		{"an outage", listed(errors.New("timeout")), "7001", 0},
		{"the right is taken", listed(forbidden), "no right", 1},
		{"and still is", listed(forbidden), "no right", 0},
		{"it is given back", listed(nil), "7001", 1},
		{"the pool is deleted", func() { s.Remove(cache.ObjectName{Name: "default"}) }, "no pool", 1},
		{"the CRD is deleted", listed(mirror.ErrNotServed), pools.ErrNoCRD.Error(), 1},
		{"it is restored empty", listed(nil), "no pool", 1},
	} {
		changes = 0
		step.do()
		got := "no pool"
		if table := s.Table(); table.Err() != nil {
			got = table.Err().Error()
		} else if len(table.Serving()) > 0 {
			got = fmt.Sprint(table.Get("default").Ports)
		}
		if !strings.Contains(got, step.want) || changes != step.changes {
			t.Errorf("%s: got %q after %d changes, want %q after %d", step.name, got, changes, step.want, step.changes)
		}
	}
}
