package kubectl

import (
	"fmt"
	"net"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

func TestEndpoints(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", []v1.NodeAddress{
		{Type: v1.NodeHostName, Address: "n1"}, {Type: v1.NodeInternalIP, Address: "192.0.2.1"}, {Type: v1.NodeInternalDNS, Address: "n1.internal"},
		{Type: v1.NodeExternalDNS, Address: "n1.example.com"}, {Type: v1.NodeExternalIP, Address: "203.0.113.1"}, {Type: v1.NodeExternalIP, Address: "2001:db8::1"},
	})
	w.node("nat", nil, nodeconfig.AddressKey+"=198.51.100.7")
	web := w.pod("web", "admin-https: 8443/tcp,port=7000")
	web.Spec.HostNetwork = false
	w.setStatus(w.place("n1", web), func(s *v1.PodStatus) {
		ready(s)
		s.PodIP, s.PodIPs = "10.244.0.5", []v1.PodIP{{IP: "10.244.0.5"}, {IP: "fd00::5"}}
	})
	w.run(0, "endpoints").prints(`
		POD PHASE NAME        PROTOCOL TYPE        ENDPOINT
		web Ready admin-https TCP      ExternalIP  https://203.0.113.1:7000
		web Ready admin-https TCP      ExternalIP  https://[2001:db8::1]:7000
		web Ready admin-https TCP      ExternalDNS https://n1.example.com:7000
		web Ready admin-https TCP      InternalIP  https://192.0.2.1:7000
		web Ready admin-https TCP      InternalDNS https://n1.internal:7000
		web Ready admin-https TCP      Hostname    https://n1:7000
		web Ready admin-https TCP      PodIP       https://10.244.0.5:8443
		web Ready admin-https TCP      PodIP       https://[fd00::5]:8443`)
	w.run(0, "endpoints -o hostport").prints("203.0.113.1:7000")
	w.run(0, "endpoints -o hostport --family ipv6 --type podip").prints("[fd00::5]:8443")

	w.place("nat", testenv.WithHostPort(w.pod("game", "http: udp,count=3,port=7004"), "192.0.2.1", 53, v1.ProtocolUDP))
	cluster.Pending(t, cluster.Create(t, w.pod("late", "a: udp,pool=media")), "media")
	w.run(0, "endpoints game late --no-headers").prints(`
		game Assigned http   UDP Advertised 198.51.100.7:7004-7006
		game Assigned http   UDP InternalIP 192.0.2.1:7004-7006
		game Assigned <none> UDP InternalIP 192.0.2.1:53
		late Waiting  a      UDP <none>     <none>`)

	// A host file that lacks a line must not pass for whole.
	w.run(2, "endpoints -o hostport").says(`port "a" of pod NS/late is not assigned yet`)
	w.run(2, "endpoints game -o hostport --family IPv6").says("has no such address")
	w.run(2, "endpoints -o hostport --port mistyped").says("no host ports are selected")
}

func TestWait(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", nil)
	w.run(1, "endpoints --min-pods 2").says("--min-pods needs --wait")
	w.setStatus(w.place("n1", w.pod("worker-10", "ssh: tcp,port=7000", "other: udp")), ready)
	cmd, next := w.start("endpoints --wait --min-pods 2 --port ssh -o hostport")
	w.run(2, "endpoints --wait --min-pods 2 --timeout 300ms").prints("").says("1 of 2 pods are Ready")

	second := w.place("n1", w.pod("worker-2", "ssh: tcp,port=7001"))
	w.run(2, "endpoints --wait --timeout 300ms").says("1 of 2 pods are Ready")
	w.run(0, "endpoints --wait --for assigned").says("worker-2 Assigned")
	w.setStatus(second, ready)
	if got := next() + " " + next() + next(); got != "192.0.2.1:7001 192.0.2.1:7000" {
		t.Errorf("the host file is %q, want worker-2 and then worker-10", got)
	}
	testenv.Must(t, cmd.Wait())
}

func TestCheck(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "127.0.0.1"}})
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	defer func() { _ = listener.Close() }()
	served := listener.Addr().(*net.TCPAddr).Port
	closed, err := controlplane.FreePort()
	testenv.Must(t, err)
	w.place("n1", testenv.WithHostPort(w.pod("up", "game: udp,port=7000"), "", int32(served), v1.ProtocolTCP))
	w.place("n1", testenv.WithHostPort(w.pod("down"), "", int32(closed), v1.ProtocolTCP))

	w.run(0, "endpoints up --check --no-headers").prints(fmt.Sprintf(`
		up Assigned game   UDP InternalIP 127.0.0.1:7000 <none>
		up Assigned <none> TCP InternalIP 127.0.0.1:%d   open`, served))
	w.run(2, "endpoints --check").says(fmt.Sprintf("127.0.0.1:%d refused", closed), "pod NS/down answers at none of its addresses")
	w.run(2, "endpoints down --check -o hostport").prints("")
}

func TestEndpointsOfAService(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", nil)
	w.place("n1", w.pod("a", "game: udp,port=7000", "other: tcp,port=7001"))
	w.place("n1", w.pod("b", "game: udp"))
	replacing := w.pod("c", "web: tcp,replaces=http,port=7009")
	replacing.Annotations[podports.ReplacedKey] = "http:80/TCP"
	w.place("n1", replacing)
	for name, service := range map[string]string{
		"inside":  `spec: {selector: {name: a}, ports: [{port: 1, protocol: UDP, targetPort: game}]}`,
		"outside": `metadata: {annotations: {hostports.dev/selector: "name in (a,c)"}}, spec: {ports: [{name: game, port: 1, protocol: UDP}, {name: w, port: 2, targetPort: http}]}`,
		"bad":     `metadata: {annotations: {hostports.dev/selector: "name: a"}}, spec: {ports: [{port: 1}]}`,
	} {
		object := &v1.Service{}
		testenv.Must(t, yaml.UnmarshalStrict([]byte("{"+service+"}"), object))
		object.Name = name
		_, err := cluster.Client.CoreV1().Services(w.namespace).Create(t.Context(), object, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	w.run(0, "endpoints service/inside -o hostport").prints("192.0.2.1:7000")
	w.run(0, "endpoints SVC/outside --wait --for Assigned --min-pods 2 -o hostport").prints("192.0.2.1:7000\n192.0.2.1:7009")
	w.run(1, "endpoints service/bad").says("is not a label selector")
	w.run(1, "endpoints service/absent").says("not found")
	w.run(1, "endpoints service/inside a").says("cannot be named together")
}

func TestAddressThatTheNodeHasLost(t *testing.T) {
	w := newWorld(t, smallPools)
	w.node("n1", []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: "203.0.113.2"}, {Type: v1.NodeInternalIP, Address: "192.0.2.2"}})
	w.place("n1", w.pod("moved", "game: udp,port=7000"))
	_, err := cluster.Client.CoreV1().Nodes().Patch(t.Context(), "n1", types.MergePatchType,
		[]byte(`{"status":{"addresses":[{"type":"InternalIP","address":"192.0.2.2"},{"type":"ExternalIP","address":"203.0.113.77"}]}}`), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	w.run(0, "endpoints moved -o hostport").prints("203.0.113.77:7000").says("was told the address 203.0.113.2, which its node no longer has")
}

func TestPodThatWasBoundWithoutPorts(t *testing.T) {
	w := world{t, cluster.Namespace(t, nil)}
	pod := w.pod("pinned", "game: udp")
	pod.Spec.NodeName = "n1"
	cluster.Create(t, pod)
	w.run(0, "list --no-headers").prints("n1 <none> pinned game requested Unassigned")
	w.run(0, "endpoints --no-headers").prints("pinned Unassigned game UDP <none> <none>")
	w.run(2, "endpoints -o hostport").says("has no number")
}

func TestHelpAndVersionBeforeAnotherFlag(t *testing.T) {
	w := world{t, "default"}
	w.run(0, "--help --namespace other").says("Exit codes:")
	w.run(0, "--version --namespace other").says("kubectl hostports version")
}

func TestNegativeNumbersAreUsageErrors(t *testing.T) {
	w := world{t, "default"}
	for _, flags := range []string{"--wait --timeout -1s", "--wait --min-pods -1", "--check --check-timeout -1s", "--chunk-size -1"} {
		w.run(1, "endpoints "+flags).says("cannot be negative")
	}
}
