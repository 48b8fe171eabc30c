package podports_test

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

func TestStaticAndTransient(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		Containers: []v1.Container{{Ports: []v1.ContainerPort{{ContainerPort: 1}, {HostPort: 80}}}},
		InitContainers: []v1.Container{
			{Ports: []v1.ContainerPort{{HostPort: 81}}},
			{Ports: []v1.ContainerPort{{HostPort: 82, Protocol: v1.ProtocolUDP, HostIP: "192.0.2.1"}}, RestartPolicy: new(v1.ContainerRestartPolicyAlways)},
		},
	}}
	if got, want := fmt.Sprint(podports.Static(pod), podports.Transient(pod)), "[80/TCP 82/UDP on 192.0.2.1] [81/TCP]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	pod.Spec.Containers[0].Ports, pod.Spec.InitContainers = pod.Spec.Containers[0].Ports[:1], pod.Spec.InitContainers[:1]
	pod.Annotations = map[string]string{"example.com/other": ""}
	if allocs := testing.AllocsPerRun(10, func() {
		if podports.HasPorts(pod) {
			t.Error("a pod with no lasting host port has ports")
		}
	}); allocs != 0 {
		t.Errorf("HasPorts allocates %v times", allocs)
	}
}

func TestAddressesOverlap(t *testing.T) {
	on := func(hostIP string) podports.Holding {
		return podports.Static(&v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80, HostIP: hostIP}}}}}})[0]
	}
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"", "192.0.2.1", true},
		{"0.0.0.0", "2001:db8::1", true},
		{"::", "2001:db8::1", true},
		{"::", "0.0.0.0", true},
		{"::", "192.0.2.1", false},
		{"2001:DB8:0::1", "2001:db8::1", true},
		{"::ffff:192.0.2.1", "192.0.2.1", true},
		{"fe80::1%eth0", "fe80::1", true},
		{"garbage", "192.0.2.1", true},
		{"192.0.2.1", "192.0.2.2", false},
		{"2001:db8::1", "2001:db8::2", false},
	} {
		if on(c.a).Overlaps(on(c.b)) != c.want || on(c.b).Overlaps(on(c.a)) != c.want {
			t.Errorf("%q and %q: want overlap %v", c.a, c.b, c.want)
		}
	}
}
