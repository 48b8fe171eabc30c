package pools_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func ExampleNew() {
	var args config.HostPortsArgs
	args.SetDefaults()
	fmt.Println(pools.New(&args, nil).Get("default").Ports)
	// Output: 20000-29999
}

type objects = []*v1alpha1.HostPortPool

func pool(name, ports string, created int64) *v1alpha1.HostPortPool {
	return &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}, Spec: v1alpha1.PoolSpec{Ports: ports}}
}

func TestNew(t *testing.T) {
	for name, c := range map[string]struct {
		source  config.PoolSource
		objects objects
		want    string
	}{
		"no object opens nothing":     {config.PoolSourceAPI, nil, ""},
		"side by side":                {config.PoolSourceAPI, objects{pool("a", "7000", 1), pool("b", "7001", 2)}, "a=7000 b=7001"},
		"bad ports":                   {config.PoolSourceAPI, objects{pool("default", "x", 1)}, "default:Invalid"},
		"bad name":                    {config.PoolSourceAPI, objects{pool("a.b", "7000", 1)}, "a.b:Invalid"},
		"the older serves":            {config.PoolSourceAPI, objects{pool("a", "20000-20005", 2), pool("b", "20005", 1)}, "b=20005 a:Overlaps"},
		"same second":                 {config.PoolSourceAPI, objects{pool("b", "20005", 1), pool("a", "20005", 1)}, "a=20005 b:Overlaps"},
		"an invalid pool blocks none": {config.PoolSourceAPI, objects{pool("a", "29999-30000", 1), pool("b", "29999", 2)}, "b=29999 a:Invalid"},
		"Config ignores objects":      {config.PoolSourceConfig, objects{pool("a", "20000", 1)}, "default=20000-29999"},
	} {
		args := config.HostPortsArgs{PoolSource: c.source}
		args.SetDefaults()
		table := pools.New(&args, c.objects)
		var got []string
		for _, p := range table.Serving() {
			got = append(got, fmt.Sprint(p.Name, "=", p.Ports))
		}
		for _, object := range c.objects {
			if rejection, ok := table.Rejected(object.Name); ok {
				got = append(got, object.Name+":"+rejection.Reason)
			}
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
