package resources_test

import (
	"fmt"
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/resources"
)

func ExampleOf() {
	rtp, _ := podports.ParseRequest("rtp", "udp,count=100,pool=media")
	sip, _ := podports.ParseRequest("sip", "tcp+udp,pool=media")
	fmt.Println(resources.Of([]podports.Request{rtp, sip}))
	// Output: map[tcp.hostports.dev/media:1 udp.hostports.dev/media:101]
}

func TestPoolOf(t *testing.T) {
	names := resources.Names("media")
	for _, name := range names {
		if pool, ours := resources.PoolOf(name); pool != "media" || !ours || len(names) != podports.NumProtocols {
			t.Errorf("%s of %v gives %q, %t", name, names, pool, ours)
		}
	}
	for _, name := range []v1.ResourceName{"cpu", "hostports.dev/media", "quic.hostports.dev/media", "my.tcp.hostports.dev/media"} {
		if _, ours := resources.PoolOf(name); ours {
			t.Errorf("%s counts as ours", name)
		}
	}
}

func TestRequested(t *testing.T) {
	const ours = "udp.hostports.dev/media"
	with := func(name v1.ResourceName, amount string) v1.Container {
		return v1.Container{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{name: resource.MustParse(amount)}}}
	}
	type containers = []v1.Container
	for name, c := range map[string]struct {
		spec v1.PodSpec
		want resources.Counts
	}{
		"none":                      {v1.PodSpec{Containers: containers{with("cpu", "1")}}, nil},
		"containers add up":         {v1.PodSpec{Containers: containers{with("cpu", "1"), with(ours, "1"), with(ours, "1k")}}, resources.Counts{ours: 1001}},
		"init containers run apart": {v1.PodSpec{Containers: containers{with(ours, "1")}, InitContainers: containers{with(ours, "3")}}, resources.Counts{ours: 3}},
	} {
		if got := resources.Requested(&v1.Pod{Spec: c.spec}); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
