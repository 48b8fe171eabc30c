package podports_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// requesting returns a pod with the requests a, b and so on, and a few declared ports.
func requesting(hostNetwork bool, values ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "5f0c", Annotations: map[string]string{}}, Spec: v1.PodSpec{
		HostNetwork: hostNetwork,
		Containers:  []v1.Container{{Ports: []v1.ContainerPort{{Name: "http", ContainerPort: 80}, {Name: "dns", ContainerPort: 53, Protocol: v1.ProtocolUDP}, {Name: "last", ContainerPort: 65535}}}},
		InitContainers: []v1.Container{
			{Ports: []v1.ContainerPort{{Name: "init", ContainerPort: 81}}},
			{RestartPolicy: new(v1.ContainerRestartPolicyAlways), Ports: []v1.ContainerPort{{Name: "side", ContainerPort: 82}, {Name: "http", ContainerPort: 83}}},
		},
	}}
	for i, value := range values {
		pod.Annotations[podports.RequestPrefix+string(rune('a'+i))] = value
	}
	return pod
}

func TestRequestsFindTheirDeclaredPorts(t *testing.T) {
	for _, c := range []struct {
		hostNetwork    bool
		requests, want string
	}{
		{false, "HTTP/tcp", "old 0, container 80"},
		{false, "side/tcp", "old 0, container 82"},
		{false, "init/tcp", "no container declares a port named init"},
		{false, "last/tcp,count=2", "run past 65535"},
		{false, "tcp,replaces=http", "old 80, container 80"},
		{false, "tcp,replaces=080,listen=declared", "old 80, container 80"},
		{false, "tcp,replaces=http,listen=assigned", "old 80, container 0"},
		{false, "tcp,replaces=9,listen=assigned", "old 9, container 0"},
		{false, "tcp,replaces=9", "no container declares the port 9"},
		{true, "tcp,replaces=9", "old 9, container 0"},
		{true, "tcp+udp,replaces=dns", "old 53, container 0"},
		{true, "tcp,replaces=53", "no container declares the port 53 for TCP"},
		{true, "tcp,replaces=none", "no container declares the port none"},
		{true, "http/tcp", "write replaces=http instead"},
		{true, "tcp,replaces=80,listen=declared", "drop listen=declared"},
		{true, "tcp,replaces=80;tcp+udp,replaces=http", "the request a replaces the same port"},
		{false, "tcp,env=A;udp,env=A", "the request a also has env=A"},
		{false, "50/udp,count=4,symmetric;dns/udp,symmetric", "the request a is symmetric for the same container port"},
		{false, "50/udp,count=3,symmetric;dns/udp,symmetric", "old 0, container 50"},
	} {
		requests, err := podports.Requests(requesting(c.hostNetwork, strings.Split(c.requests, ";")...))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("old %d, container %d", requests[0].OldPort, requests[0].ContainerPort)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q with hostNetwork %t: got %q, want %q", c.requests, c.hostNetwork, got, c.want)
		}
	}
}

func TestReplacing(t *testing.T) {
	requests, _ := podports.Requests(requesting(true, "tcp,replaces=1000,count=4", "tcp,replaces=1002", "udp,count=2000"))
	for number, want := range map[int32]string{1: "", 999: "", 1000: "a+0", 1001: "a+1", 1002: "b+0", 1003: "a+3", 1004: ""} {
		got := ""
		if r, offset := podports.Replacing(requests, number, podports.TCP); r != nil {
			got = fmt.Sprint(r.Name, "+", offset)
		}
		if r, _ := podports.Replacing(requests, number, podports.UDP); got != want || r != nil {
			t.Errorf("%d: got %q for TCP and %v for UDP, want %q and none", number, got, r, want)
		}
	}
}

// bind gives the pod's first request the block at first.
func bind(t *testing.T, pod *v1.Pod, first int) *v1.Pod {
	t.Helper()
	requests, _ := podports.Requests(pod)
	annotations, err := podports.BindingAnnotations(pod, "n1", podports.Addresses{}, requests, []podports.Assigned{requests[0].Assign(first)})
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(pod.Annotations, annotations)
	pod.Spec.NodeName = "n1"
	return pod
}

func TestScrapePortFollowsTheRequest(t *testing.T) {
	for _, c := range []struct {
		hostNetwork          bool
		request, written     string
		want, wantWhenCopied string
	}{
		{true, "tcp,replaces=http,count=2", "81", "20001", "21001"},
		{false, "tcp,replaces=http,listen=assigned", "80", "20000", "21000"},
		{false, "tcp,replaces=http", "80", "80", "80"},
		{true, "tcp,replaces=http", "9090", "9090", "9090"},
		{true, "udp,replaces=dns", "53", "53", "53"},
	} {
		pod := requesting(c.hostNetwork, c.request)
		pod.Annotations[podports.ScrapePortKey] = c.written
		got := bind(t, pod, 20000).Annotations[podports.ScrapePortKey]
		if copied := bind(t, pod, 21000).Annotations[podports.ScrapePortKey]; got != c.want || copied != c.wantWhenCopied {
			t.Errorf("%+v: got %s, and %s in a copy", c, got, copied)
		}
	}
}

func TestAnswersTrustOnlyAnExactRecord(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*v1.Pod)
		want   error
	}{
		"as it was bound":         {func(*v1.Pod) {}, nil},
		"not bound":               {func(p *v1.Pod) { p.Spec.NodeName = "" }, podports.ErrNoRecord},
		"a copy":                  {func(p *v1.Pod) { p.UID = "other" }, podports.ErrNoRecord},
		"another node":            {func(p *v1.Pod) { p.Spec.NodeName = "n2" }, podports.ErrWrongNode},
		"another port":            {func(p *v1.Pod) { p.Annotations[podports.PortPrefix+"a"] = "22" }, podports.ErrMismatch},
		"another container port":  {func(p *v1.Pod) { p.Annotations[podports.RequestPrefix+"a"] = "81/tcp" }, podports.ErrMismatch},
		"one request more":        {func(p *v1.Pod) { p.Annotations[podports.RequestPrefix+"b"] = "" }, podports.ErrMismatch},
		"a request that is wrong": {func(p *v1.Pod) { p.Annotations[podports.RequestPrefix+"a"] = "quic" }, podports.ErrMismatch},
	} {
		pod := bind(t, requesting(false, "http/tcp"), 20000)
		c.change(pod)
		if answers, err := podports.Answers(pod); !errors.Is(err, c.want) || (len(answers) == 1) != (c.want == nil) {
			t.Errorf("%s: got %v, %v; want the error %v", name, answers, err, c.want)
		}
	}
}

func FuzzRemoved(f *testing.F) {
	f.Add("http:8080/TCP,:5000/UDP")
	f.Add(" a:99999/SCTP,,:0/TCP")
	read := func(value string) []v1.ContainerPort {
		return podports.Removed(boundPod(map[string]string{podports.ReplacedKey: value}))
	}
	f.Fuzz(func(t *testing.T, value string) {
		if ports := read(value); !slices.Equal(read(podports.FormatRemoved(ports)), ports) {
			t.Fatalf("%q gives %v, which is written as %q", value, ports, podports.FormatRemoved(ports))
		}
	})
}
