package services_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/internal/ports/services"
)

type annotations = map[string]string

func service(with annotations) *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: with}}
}

func TestSelect(t *testing.T) {
	game, ours := map[string]string{"app": "game"}, services.SelectorKey
	for name, c := range map[string]struct {
		annotations annotations
		spec        v1.ServiceSpec
		want        string
	}{
		"neither":       {nil, v1.ServiceSpec{}, "false false <nil>"},
		"ordinary":      {nil, v1.ServiceSpec{Selector: game}, "true false <nil>"},
		"external":      {annotations{"HostPorts.dev/Selector": " app in (game)\r\n"}, v1.ServiceSpec{}, "true true <nil>"},
		"other pods":    {annotations{ours: "app=other"}, v1.ServiceSpec{}, "false true <nil>"},
		"both":          {annotations{ours: "app=other"}, v1.ServiceSpec{Selector: game}, "true false the Service also has spec.selector"},
		"external name": {annotations{ours: "app=game"}, v1.ServiceSpec{Type: v1.ServiceTypeExternalName, Selector: game}, "false false a Service of type ExternalName"},
		"twice":         {annotations{ours: "a", "hostports.dev/Selector": "b"}, v1.ServiceSpec{}, "false false it is there twice"},
		"empty":         {annotations{ours: " "}, v1.ServiceSpec{}, "false false it is empty"},
		"long":          {annotations{ours: strings.Repeat("a,", 2049)}, v1.ServiceSpec{}, "false false it has 4098 bytes"},
		"as in YAML":    {annotations{ours: "app: game"}, v1.ServiceSpec{}, `false false "app: game" is not a label selector`},
	} {
		s := service(c.annotations)
		s.Spec = c.spec
		selection := services.Select(s)
		if got := fmt.Sprint(selection.Matches(game), selection.External, selection.Err); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTarget(t *testing.T) {
	byName, byNumber := v1.ServicePort{Name: "own", TargetPort: intstr.FromString("web")}, v1.ServicePort{Name: "own", TargetPort: intstr.FromInt(80)}
	ordinary, external := services.Selection{}, services.Selection{External: true}
	if got := fmt.Sprintf("%q", []string{ordinary.Target(byName), ordinary.Target(byNumber), external.Target(byName), external.Target(byNumber)}); got != `["web" "" "web" "own"]` {
		t.Errorf("got %s", got)
	}
}

var targetPorts = map[string]string{
	"9443=hook":                    "map[9443:hook]",
	" 09443 = Hook ,\r\n80=a-b,\n": "map[80:a-b 9443:hook]",
	"":                             "write NUMBER=REQUEST",
	"9443":                         "write NUMBER=REQUEST",
	"9443:hook":                    "write NUMBER=REQUEST",
	"9443=8443":                    "write NUMBER=REQUEST",
	"0=a":                          "write NUMBER=REQUEST",
	"1=a 2=b":                      "write NUMBER=REQUEST",
	"\ufeff1=a":                    `"\ufeff1=a"`,
	"1=" + strings.Repeat("n", 16): "at most 15 characters",
	"1=a,1=b":                      "gives 1 twice",
	strings.Repeat("1=a,", 1025):   "the limit is 4096",
}

func TestTargetPorts(t *testing.T) {
	for value, want := range targetPorts {
		if targets, err := services.TargetPorts(service(annotations{services.TargetPortsKey: value})); !strings.Contains(fmt.Sprint(targets, err), want) {
			t.Errorf("%.40q gives %v, %v; want %s", value, targets, err, want)
		}
	}
}

func FuzzTargetPorts(f *testing.F) {
	for value := range targetPorts {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		targets, err := services.TargetPorts(service(annotations{services.TargetPortsKey: value}))
		if err != nil {
			return
		}
		var entries []string
		for number, request := range targets {
			entries = append(entries, fmt.Sprint(number, "=", request))
		}
		if again, err := services.TargetPorts(service(annotations{services.TargetPortsKey: strings.Join(entries, ",")})); err != nil || !maps.Equal(again, targets) {
			t.Fatalf("%q gives %v, but %q gives %v, %v", value, targets, entries, again, err)
		}
	})
}

func TestPorts(t *testing.T) {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: "u", Annotations: annotations{
			podports.RequestPrefix + "a": "http/tcp",
			podports.RequestPrefix + "b": "udp,count=2,replaces=play,listen=assigned",
			podports.RequestPrefix + "c": "tcp,count=2,replaces=90",
			podports.ReplacedKey:         "play:2456/UDP,query:2457/UDP",
		}},
		Spec: v1.PodSpec{Containers: []v1.Container{{Ports: []v1.ContainerPort{
			{Name: "http", ContainerPort: 80}, {ContainerPort: 90}, {Name: "next", ContainerPort: 91}, {Name: "inner", ContainerPort: 92},
			{Name: "fixed", ContainerPort: 1, HostPort: 2}, {Name: "local", ContainerPort: 3, HostPort: 4, HostIP: "127.0.0.1"},
		}}}},
	}
	if port, ok := services.Find(services.Ports(pod), "query", v1.ProtocolUDP); !ok || port.Host != 0 || port.Container != 0 {
		t.Errorf("before the pod is bound: got %+v, %t", port, ok)
	}
	requests, _ := podports.Requests(pod)
	bound, _ := podports.BindingAnnotations(pod, "n", podports.Addresses{}, requests, []podports.Assigned{requests[0].Assign(20000), requests[1].Assign(21000), requests[2].Assign(22000)})
	maps.Copy(pod.Annotations, bound)
	pod.Spec.NodeName = "n"
	// Each is the request, the replaced number, the host port and the container port.
	for target, want := range map[string]string{
		"a/TCP": "a 0 20000 80", "http/TCP": "a 0 20000 80", "a/UDP": "",
		"b/UDP": "b 2456 21000 21000", "play/UDP": "b 2456 21000 21000", "query/UDP": "b 2457 21001 21001",
		"next/TCP": "c 0 22001 91", "fixed/TCP": " 0 2 1", "inner/TCP": "", "local/TCP": "", "/TCP": "",
	} {
		name, protocol, _ := strings.Cut(target, "/")
		got := ""
		if port, ok := services.Find(services.Ports(pod), name, v1.Protocol(protocol)); ok {
			got = fmt.Sprintf("%s %d %d %d", port.Request, port.Replaced, port.Host, port.Container)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestDeadAndContestedSlices(t *testing.T) {
	pod := func(uid types.UID, phase v1.PodPhase) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: v1.PodStatus{Phase: phase}}
	}
	own := pod("u", v1.PodRunning)
	slice := &discoveryv1.EndpointSlice{Endpoints: []discoveryv1.Endpoint{{TargetRef: &v1.ObjectReference{UID: "u"}}}}
	for now, want := range map[*v1.Pod]bool{own: false, nil: true, pod("next", v1.PodRunning): true, pod("u", v1.PodSucceeded): true} {
		if services.IsDead(slice, now) != want || !services.IsDead(&discoveryv1.EndpointSlice{}, now) {
			t.Errorf("with the pod %v: want dead %t, and an emptied slice dead", now, want)
		}
	}
	clashes := []podports.Clash{{Pod: own, Port: podports.Holding{Ports: portset.Span(80, 2), Protocols: podports.TCP}}}
	for port, want := range map[discoveryv1.EndpointPort]bool{{Port: new(int32(81))}: true, {Port: new(int32(82))}: false, {Port: new(int32(81)), Protocol: new(v1.ProtocolUDP)}: false} {
		if services.IsContested(port, own, clashes) != want || services.IsContested(port, pod("other", ""), clashes) {
			t.Errorf("%s: want contested %t, and only for the pod that clashes", services.PortOf(port), want)
		}
	}
}
