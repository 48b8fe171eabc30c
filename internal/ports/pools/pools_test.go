package pools_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/pools"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/pkg/apis/config"
	"hostports.dev/scheduler/pkg/apis/v1alpha1"
)

func ExampleFromConfig() {
	table, _ := pools.FromConfig([]config.Pool{config.DefaultPool()})
	fmt.Println(table.Get("default").Ports)
	// Output: 20000-29999
}

func TestFromObjects(t *testing.T) {
	type objects = []*v1alpha1.HostPortPool
	pool := func(name, ports string, created int64) *v1alpha1.HostPortPool {
		return &v1alpha1.HostPortPool{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}, Spec: v1alpha1.PoolSpec{Ports: ports}}
	}
	for name, c := range map[string]struct {
		objects objects
		want    string
	}{
		"none":                 {nil, "default=20000-29999"},
		"beside the built-in":  {objects{pool("a", "7000", 1)}, "a=7000 default=20000-29999"},
		"takes its name":       {objects{pool("default", "7000", 1)}, "default=7000"},
		"takes its name badly": {objects{pool("default", "x", 1)}, "default:Invalid"},
		"takes its ports":      {objects{pool("a", "29999", 1)}, "a=29999"},
		"the older serves":     {objects{pool("a", "20000-20005", 2), pool("b", "20005", 1)}, "b=20005 a:Overlaps"},
		"same second":          {objects{pool("b", "20005", 1), pool("a", "20005", 1)}, "a=20005 b:Overlaps"},
		"idle blocks nothing":  {objects{pool("a", "29999-30000", 1), pool("b", "29999", 2)}, "b=29999 a:Invalid"},
	} {
		table := pools.FromObjects(c.objects, portset.MustParse("30000-32767"))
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
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
