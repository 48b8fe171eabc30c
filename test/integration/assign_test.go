package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"hostports.dev/scheduler/test/testenv"
)

func TestNodeAndPortsArriveInOneWrite(t *testing.T) {
	e := newEnv(t)
	node := testenv.Node("n1")
	node.Labels[v1.LabelTopologyZone] = "a"
	node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: "2001:db8::1"})
	cluster.AddNode(t, node)
	e.schedule(testenv.Config(`{pools: [{name: default, ports: "7000"}, {name: media, ports: "10001-10101"}]}`))

	created := cluster.Create(t, e.pod("a", "game:  TCP + udp,", "rtp: udp,count=100,align=2,pool=media"))
	watch, err := cluster.Client.CoreV1().Pods(e.namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: created.ResourceVersion, TimeoutSeconds: new(int64(testenv.Patience.Seconds()))})
	e.must(err)
	defer watch.Stop()
	next := (<-watch.ResultChan()).Object.(*v1.Pod)

	want := map[string]string{
		"request.hostports.dev/game": " TCP + udp,", "request.hostports.dev/rtp": "udp,count=100,align=2,pool=media",
		"port.hostports.dev/game": "7000", "port.hostports.dev/rtp": "10002", "last-port.hostports.dev/rtp": "10101",
		"hostports.dev/address": "2001:db8::1", "hostports.dev/address-ipv4": "192.0.2.1", "hostports.dev/address-ipv6": "2001:db8::1",
		"hostports.dev/assigned": fmt.Sprintf(`{"version":1,"uid":%q,"node":"n1","ports":[{"name":"game","pool":"default","protocols":["TCP","UDP"],"port":7000,"count":1},`+
			`{"name":"rtp","pool":"media","protocols":["UDP"],"port":10002,"count":100}]}`, created.UID),
	}
	if diff := cmp.Diff(want, next.Annotations); diff != "" || next.Spec.NodeName != "n1" || next.Labels[v1.LabelTopologyZone] != "a" {
		t.Errorf("the first write gives node %q, labels %v and annotations (-want +got):\n%s", next.Spec.NodeName, next.Labels, diff)
	}
	if got, want := cluster.Event(t, next, "Scheduled"), "Successfully assigned "+e.namespace+"/a to n1 with host ports game=7000/TCP+UDP, rtp=10002-10101/UDP at 2001:db8::1"; got != want {
		t.Errorf("the event says %q, want %q", got, want)
	}
	if plain := e.binds(e.pod("plain")); len(plain.Annotations) != 0 {
		t.Errorf("a pod without ports got %v", plain.Annotations)
	}
}

// Pods are chosen for faster than their binds are confirmed, so this rests on reservations.
func TestBurstGetsDistinctPorts(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	var pods []*v1.Pod
	for i := range 100 {
		pods = append(pods, cluster.Create(t, e.pod(fmt.Sprint("p", i), "p: udp")))
	}
	e.schedule(poolConfig("7000-7099"))
	if ports := e.portsOf(pods...); len(ports) != 100 {
		t.Errorf("100 pods share %d ports", len(ports))
	}
}

func (e env) portsOf(pods ...*v1.Pod) sets.Set[int] {
	ports := sets.New[int]()
	for _, pod := range pods {
		ports.Insert(e.port(cluster.Bound(e, pod), "p"))
	}
	return ports
}

// Reported as kubernetes/kubernetes 49792.
func TestReplicasShareANode(t *testing.T) {
	e := start(t, "7000-7002")
	a, b, c := e.binds(e.pod("a", "p: tcp")), e.binds(e.pod("b", "p: tcp")), e.binds(e.pod("c", "p: tcp"))
	if got := e.portsOf(a, b, c); !got.Equal(sets.New(7000, 7001, 7002)) {
		t.Fatalf("three replicas got %v", got)
	}
	fourth := e.waits(e.pod("d", "p: tcp"), exhausted+` "default"`)
	cluster.Delete(t, b)
	e.gets(fourth, e.port(b, "p"))
}

// Reported as kubeflow/mpi-operator 593.
func TestHostListComesFromPodsAlone(t *testing.T) {
	e := start(t, "7000-7003")
	hosts := sets.New[string]()
	for _, name := range []string{"job1-0", "job1-1", "job2-0", "job2-1"} {
		pod := e.binds(e.pod(name, "ssh: tcp"))
		hosts.Insert(pod.Annotations["hostports.dev/address"] + ":" + pod.Annotations["port.hostports.dev/ssh"])
	}
	if got := strings.Join(sets.List(hosts), " "); got != "192.0.2.1:7000 192.0.2.1:7001 192.0.2.1:7002 192.0.2.1:7003" {
		t.Errorf("the hosts are %s", got)
	}
}

// Reported as hashicorp/nomad 1384.
func TestBlockNeedsAGapNotACount(t *testing.T) {
	e := newEnv(t)
	e.node("a", nil)
	e.node("b", nil)
	e.placeOn("a", testenv.WithHostPort(e.static("holder", 10005, v1.ProtocolTCP), "", 10012, v1.ProtocolTCP))
	e.schedule(poolConfig("10000-10019"))
	for _, name := range []string{"first", "second"} {
		if pod := e.binds(e.pod(name, "p: tcp,count=10")); pod.Spec.NodeName != "b" {
			t.Errorf("a block went to node %s", pod.Spec.NodeName)
		}
	}
	e.waits(e.pod("third", "p: tcp,count=10"), "2 node(s) "+exhausted)
}

// Reported as googleforgames/agones 1523.
func TestOneNumberInTwoProtocols(t *testing.T) {
	e := start(t, "7000-7002")
	e.binds(testenv.WithHostPort(e.static("holder", 7000, v1.ProtocolTCP), "", 7001, v1.ProtocolUDP))
	e.gets(e.binds(e.pod("both", "p: tcp+udp")), 7002)
	e.gets(e.binds(e.pod("udp", "p: udp")), 7000)
}

// Reported as googleforgames/agones 1911.
func TestAllOrNothingAcrossPools(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	e.schedule(testenv.Config(`{pools: [{name: game, ports: "7000"}, {name: tools, ports: "8000-8002"}]}`))
	e.binds(e.pod("holder", "p: tcp,count=3,pool=tools"))
	e.waits(e.pod("both", "game: tcp,pool=game", "t1: tcp,pool=tools", "t2: tcp,pool=tools", "t3: tcp,pool=tools"), exhausted+` "tools"`)
	e.gets(e.binds(e.pod("other", "p: tcp,pool=game")), 7000)
}

// Reported as googleforgames/agones 2882.
func TestNodesBehindOneAddress(t *testing.T) {
	e := newEnv(t)
	e.node("a", map[string]string{"pool.hostports.dev/default": "7000-7001", "hostports.dev/address": "203.0.113.9"})
	e.node("b", map[string]string{"pool.hostports.dev/default": "7002-7003, 9000", "hostports.dev/address": "203.0.113.9"})
	e.schedule(poolConfig("7000-7009"))
	byPort := map[int]*v1.Pod{}
	for i := range 4 {
		pod := e.binds(e.pod(fmt.Sprint("p", i), "p: udp"))
		byPort[e.port(pod, "p")] = pod
	}
	for port, node := range map[int]string{7000: "a", 7001: "a", 7002: "b", 7003: "b"} {
		if pod := byPort[port]; pod == nil || pod.Spec.NodeName != node || pod.Annotations["hostports.dev/address"] != "203.0.113.9" {
			t.Fatalf("port %d did not go to node %s, at its public address: %v", port, node, pod)
		}
	}
	waiting := e.waits(e.pod("fifth", "p: udp"), exhausted)
	e.patchNode("a", `{"metadata":{"annotations":{"pool.hostports.dev/default":"7000,7009"}}}`)
	e.gets(waiting, 7009)
	onA := e.static("outside", 7001, v1.ProtocolUDP)
	onA.Spec.NodeSelector = map[string]string{v1.LabelHostname: "a"}
	e.waits(onA, "already use host port 7001/UDP")
}

// Reported as kubernetes/kubernetes 132037.
func TestInitContainerPorts(t *testing.T) {
	e := start(t, "8081-8083")
	withInit := func(name string, port int32, policy *v1.ContainerRestartPolicy) *v1.Pod {
		pod := e.pod(name)
		pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: "example.com/init", RestartPolicy: policy, Ports: []v1.ContainerPort{{ContainerPort: port, HostPort: port}}}}
		return pod
	}
	always := new(v1.ContainerRestartPolicyAlways)
	e.binds(withInit("sidecar", 8081, always))
	e.waits(withInit("second", 8081, always), "already use host port 8081/TCP")
	e.binds(withInit("ordinary", 8082, nil))
	e.gets(e.binds(e.pod("a", "p: tcp")), 8083)
	e.gets(e.binds(e.pod("b", "p: tcp")), 8082)
	e.waits(e.pod("c", "p: tcp"), exhausted)
}

// Reported as kubernetes/kubernetes 126879.
func TestLeftoverContainerPortIsExplained(t *testing.T) {
	e := start(t, "7000-7009")
	replica := func(name string) *v1.Pod {
		pod := e.pod(name, "p: tcp")
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 9033}}
		return pod
	}
	e.binds(replica("a"))
	e.waits(replica("b"), "already use host port 9033/TCP (hostNetwork makes every containerPort a host port)")
}

func TestStaticPortsSeeEverything(t *testing.T) {
	e := newEnv(t)
	e.node("n1", map[string]string{"hostports.dev/reserved": "22", "hostports.dev/listening": "53,7001"})
	e.schedule(poolConfig("7000-7001"))
	podNetwork := func(name, hostIP string, port int32) *v1.Pod {
		pod := testenv.WithHostPort(e.pod(name), hostIP, port, v1.ProtocolTCP)
		pod.Spec.HostNetwork = false
		return pod
	}
	e.gets(e.binds(e.pod("dynamic", "p: tcp")), 7000)
	e.waits(podNetwork("on-assigned", "192.0.2.1", 7000), "already use host port 7000/TCP on 192.0.2.1")
	e.waits(podNetwork("on-reserved", "", 22), "have reserved host port 22/TCP")
	e.binds(podNetwork("on-listening", "", 53))
	e.binds(podNetwork("v6", "2001:db8::1", 80))
	e.binds(podNetwork("v4", "192.0.2.1", 80))
	e.waits(podNetwork("any-v6", "::", 80), "already use host port 80/TCP on ::")
}

func TestStickyAndReuseDelay(t *testing.T) {
	e := start(t, "7000-7002")
	first := e.binds(e.pod("db-0", "p: tcp,sticky"))
	port := e.port(first, "p")
	cluster.Delete(t, first)
	again := e.gets(e.binds(e.pod("db-0", "p: tcp,sticky")), port)
	cluster.Delete(t, again)
	if got := e.portsOf(e.binds(e.pod("a", "p: tcp")), e.binds(e.pod("b", "p: tcp"))); got.Has(port) {
		t.Errorf("port %d was reused while others were free", port)
	}
	e.gets(e.binds(e.pod("c", "p: tcp")), port)
}

func TestBadRequestLeavesOnePodPending(t *testing.T) {
	e := start(t, "7000")
	bad := e.waits(e.pod("bad", "p: 100%udp\x1b[2J"), "invalid host port request")
	want := `annotation "request.hostports.dev/p": "100\x25udp\x1b[2J" is not a protocol: start with tcp, udp or sctp`
	if got := cluster.Event(t, bad, "FailedScheduling"); !strings.Contains(got, want) {
		t.Errorf("the event says %q, want %q in it", got, want)
	}
	e.gets(e.binds(e.pod("good", "p: tcp")), 7000)
	e.patchPod(bad, `{"metadata":{"annotations":{"request.hostports.dev/p":"udp"}}}`)
	e.gets(bad, 7000)
}

func TestTwoProfilesShareANode(t *testing.T) {
	e := newEnv(t)
	e.node("n1", nil)
	var pods []*v1.Pod
	for i := range 40 {
		pod := e.pod(fmt.Sprint("p", i), "p: udp")
		pod.Spec.SchedulerName = []string{testenv.SchedulerName, "second"}[i%2]
		pods = append(pods, cluster.Create(t, pod))
	}
	// Without DefaultBinder, listing the plugin once is enough.
	e.schedule(poolConfig("7000-7039") + `
- schedulerName: second
  plugins:
    multiPoint: {enabled: [{name: HostPorts}], disabled: [{name: DefaultBinder}]}
  pluginConfig:
  - {name: HostPorts, args: {pools: [{name: default, ports: "7000-7039"}]}}
`)
	if ports := e.portsOf(pods...); len(ports) != 40 {
		t.Errorf("40 pods share %d ports", len(ports))
	}
	plain := e.pod("plain")
	plain.Spec.SchedulerName = "second"
	e.binds(plain)
}

func TestBatchingStaysOnAndCorrect(t *testing.T) {
	e := newEnv(t)
	var pods []*v1.Pod
	for i := range 20 {
		e.node(fmt.Sprint("n", i), nil)
		pods = append(pods, cluster.Create(t, e.pod(fmt.Sprint("p", i), "p: udp")))
	}
	before := e.metric("scheduler_batch_attempts_total", "result", "hint_used")
	// PodTopologySpread's default constraints would turn batching off, as in the stock profile.
	e.schedule(poolConfig("7000") + "  - {name: PodTopologySpread, args: {defaultingType: List}}\n")
	nodes := sets.New[string]()
	for _, pod := range pods {
		nodes.Insert(e.gets(pod, 7000).Spec.NodeName)
	}
	if hints := e.metric("scheduler_batch_attempts_total", "result", "hint_used") - before; len(nodes) != 20 || hints == 0 {
		t.Errorf("20 pods went to %d nodes, %v of them by a batch's hint", len(nodes), hints)
	}
}

func TestStickyMissGetsAnEvent(t *testing.T) {
	e := start(t, "7000-7002")
	first := e.binds(e.pod("db-0", "p: tcp,sticky"))
	own := e.port(first, "p")
	cluster.Delete(t, first)
	e.binds(e.pod("squatter", fmt.Sprint("p: tcp,port=", own)))
	if message := cluster.Event(t, e.binds(e.pod("db-0", "p: tcp,sticky")), "HostPortNotSticky"); !strings.Contains(message, fmt.Sprint("in place of ", own)) {
		t.Errorf("the event says %q", message)
	}
}

// This cluster has no webhook to carry the options out.
func TestOptionsThatWereNotCarriedOutKeepThePodWaiting(t *testing.T) {
	e := start(t, "7000")
	e.waits(testenv.WithHostPort(e.pod("replaces", "p: tcp,replaces=80"), "", 80, v1.ProtocolTCP), "the port 80 is still declared")
	e.waits(e.pod("env", "p: tcp,env=PORT"), "env needs the chart's admission webhook")
}
