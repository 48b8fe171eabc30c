//go:build e2e && linux

package node

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/kube/forwarding"
	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

// site is a network, with the agent's program on its node.
type site struct {
	*testing.T
	*network
	cluster   *testenv.Cluster
	namespace string
	agent     *controlplane.Process
	games     int
}

// game is a pod with an echo server behind one host port.
type game struct {
	*peer
	pod  *v1.Pod
	port uint16
}

// start replaces the agent. It runs as its pod does, with NET_ADMIN alone.
func (s *site) start(flags ...string) {
	s.Helper()
	if s.agent != nil {
		s.agent.Stop()
	}
	program := append(controlplane.Command{"setpriv", "--bounding-set=-all,+net_admin", "--no-new-privs"}, testenv.Program(s, "agent")...)
	var err error
	s.agent, err = program.Start(filepath.Join(s.TempDir(), "agent.log"), append(flags, "--kubeconfig="+s.cluster.Kubeconfig, "--node-name=node", "--pod-cidrs=192.168.0.0/24")...)
	testenv.Must(s, err)
	awaitReady(s.T, s.agent)
}

func (s *site) bind(peer *peer, options string) *game {
	s.Helper()
	s.games++
	g := &game{peer: peer, port: uint16(hostPort + s.games)}
	g.pod = bind(s, s.cluster, s.namespace, peer.name, fmt.Sprint(podPort, "/", options), int(g.port))
	setAddresses(s, s.cluster, g.pod, peer.addresses)
	return g
}

func (s *site) run(name string) *game {
	s.Helper()
	peer := s.attach(name)
	peer.serve(s, podPort)
	return s.bind(peer, "tcp+udp")
}

// says waits for the reason of the pod's gate and the node's mode.
func (s *site) says(g *game, reason string, mode forwarding.Mode) {
	s.Helper()
	testenv.Eventually(s, func() error {
		node, err := s.cluster.Client.CoreV1().Nodes().Get(s.Context(), "node", metav1.GetOptions{})
		testenv.Must(s, err)
		if gate := forwarding.Gate(s.cluster.Bound(s, g.pod)); gate.Reason != reason || forwarding.ModeOf(node) != mode {
			return fmt.Errorf("%s has the gate %q (%s), and the node the mode %q; want %q and %q\n%s", g.name, gate.Reason, gate.Message, forwarding.ModeOf(node), reason, mode, s.agent.LogTail())
		}
		return nil
	})
}

// answers checks, without a second try, that the client gets an answer in each family and protocol, and whom the pod takes it for.
func (s *site) answers(g *game, seenAs [2]netip.Addr) {
	s.Helper()
	for family, address := range s.client.gateways {
		for _, network := range []string{"tcp", "udp"} {
			got, err := echo.AskOn(s.client.dial(s, network, address, g.port), echo.Timeout)
			if want := (echo.Answer{Server: g.name, Port: podPort, Client: seenAs[family]}); got != want {
				s.Errorf("%s to %s: got %+v, %v; want %+v", network, address, got, err, want)
			}
		}
	}
}

// unanswered starts a UDP flow in each family, and checks that no answer comes.
func (s *site) unanswered(g *game) (stream []net.Conn) {
	s.Helper()
	for _, address := range s.client.gateways {
		conn := s.client.dial(s, "udp", address, g.port)
		if answer, err := echo.AskOn(conn, brief); err == nil {
			s.Fatalf("%s answers %+v", address, answer)
		}
		stream = append(stream, conn)
	}
	return stream
}

// sendsFirst checks that the pod's UDP leaves from its host port.
func (s *site) sendsFirst(g *game, from func(family int) *net.UDPConn) {
	s.Helper()
	for family, address := range s.client.gateways {
		if got, want := seenAt(s.T, from(family), s.client.listenUDP(s.T, family, 0)), netip.AddrPortFrom(address, g.port); got != want {
			s.Errorf("%s is seen at %s, want %s", g.name, got, want)
		}
	}
}

func (s *site) awaitMetric(line string) {
	s.Helper()
	testenv.Eventually(s, func() error {
		metrics, err := get("/metrics")
		if err == nil && !strings.Contains(metrics, "hostports_agent_"+line+"\n") {
			err = fmt.Errorf("the metrics lack %s:\n%s", line, metrics)
		}
		return err
	})
}

func TestNetworks(t *testing.T) {
	cluster, namespace := newCluster(t)
	for name, test := range map[string]func(*site){
		"Flannel":                   func(s *site) { s.likeFlannel(s.T); keepsTheClientsAddress(s) },
		"Calico":                    func(s *site) { s.likeCalico(s.T); keepsTheClientsAddress(s) },
		"AWS":                       func(s *site) { s.likeAWS(s.T); keepsTheClientsAddress(s) },
		"AWS, on the host network":  keepsTheSourcePort,
		"OVN":                       worksBehindThePluginsMasquerade,
		"Cilium":                    masqueradesWhereRepliesBypass,
		"Cilium, with direct":       closesTheGateWhereRepliesBypass,
		"a bypass for one client":   followsUnansweredClients,
		"a bypass between pods":     ignoresUnansweredPods,
		"a bypass even to the node": closesTheGateWhereNothingHelps,
		"no connection tracking":    closesTheGateWithoutTracking,
		"masquerade":                masqueradesOnRequest,
		"a silent pod":              silenceChangesNothing,
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Must(t, forwarding.NodePatch{Annotations: map[string]string{forwarding.ModeKey: ""}}.Send(t.Context(), cluster.Client.CoreV1(), "node"))
			s := &site{T: t, network: newNetwork(t), cluster: cluster, namespace: namespace}
			node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), "node", metav1.GetOptions{})
			testenv.Must(t, err)
			node.Status.Addresses = nil
			for _, address := range s.client.gateways {
				node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: address.String()})
			}
			_, err = cluster.Client.CoreV1().Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
			testenv.Must(t, err)
			s.start()
			defer func() {
				s.agent.Stop()
				testenv.Must(t, cluster.Client.CoreV1().Pods(namespace).DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
			}()
			test(s)
		})
	}
}

func keepsTheClientsAddress(s *site) {
	g := s.run("game")
	s.says(g, "Forwarded", forwarding.Direct)
	s.answers(g, s.client.addresses)

	sip := s.bind(s.attach("sip"), "udp,symmetric")
	s.start("--pod-cidrs=" + subnetOf(sip.addresses[0]).String() + "," + subnetOf(sip.addresses[1]).String())
	s.says(sip, "Forwarded", forwarding.Direct)
	s.sendsFirst(sip, func(family int) *net.UDPConn { return sip.listenUDP(s.T, family, podPort) })
}

func keepsTheSourcePort(s *site) {
	s.likeAWS(s.T)
	onHost := &peer{name: "on-host", addresses: s.client.gateways}
	listen := func(family, port int) *net.UDPConn {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(onHost.addresses[family], uint16(port))))
		testenv.Must(s, err)
		s.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	// Of two random ports, at least one is not the socket's.
	sockets, early := [2]*net.UDPConn{listen(0, hostPort), listen(1, hostPort)}, [2]*net.UDPConn{s.client.listenUDP(s.T, 0, 0), s.client.listenUDP(s.T, 1, 0)}
	if seenAt(s.T, sockets[0], early[0]).Port() == hostPort && seenAt(s.T, sockets[1], early[1]).Port() == hostPort {
		s.Fatal("the model keeps the source port by itself")
	}

	s.cluster.BindWithPorts(s, s.cluster.Create(s, testenv.Pod(s.namespace, "on-host", "sip: udp,symmetric")), "node", hostPort)
	s.awaitMetric("symmetric_ports 1")
	s.sendsFirst(&game{peer: onHost, port: hostPort}, func(family int) *net.UDPConn { return sockets[family] })
	for family := range sockets {
		if got := seenAt(s.T, sockets[family], early[family]); got.Port() != hostPort {
			s.Errorf("a flow that began before the rule is seen at %s", got)
		}
	}
	if seenAt(s.T, listen(0, hostPort+1), early[0]).Port() == hostPort+1 && seenAt(s.T, listen(1, hostPort+1), early[1]).Port() == hostPort+1 {
		s.Error("another port of the node is kept too")
	}
}

func worksBehindThePluginsMasquerade(s *site) {
	s.likeOVN(s.T)
	g := s.run("game")
	s.says(g, "Forwarded", forwarding.Direct)
	s.answers(g, g.gateways)
}

func masqueradesWhereRepliesBypass(s *site) {
	s.likeCilium(s.T)
	g := s.run("game")
	s.says(g, "Masqueraded", forwarding.Masquerade)
	s.answers(g, g.gateways)
	s.says(s.bind(s.attach("sip"), "udp,symmetric"), "SymmetricUnavailable", forwarding.Masquerade)

	// This pod admits only its game's port, so it follows the others.
	strict := s.attach("strict")
	strict.firewall(s.T, "meta l4proto tcp drop")
	strict.serve(s, podPort)
	follower := s.bind(strict, "udp")
	s.says(follower, "Masqueraded", forwarding.Masquerade)
	stream := []net.Conn{s.client.dial(s, "udp", s.client.gateways[0], follower.port), s.client.dial(s, "udp", s.client.gateways[1], follower.port)}
	expect(s.T, "strict", stream...)

	// This one is attached as under Cilium's legacy host routing.
	legacy := s.bind(newPod(s, "legacy"), "tcp+udp")
	s.says(legacy, "Forwarded", forwarding.Masquerade)
	s.answers(legacy, s.client.addresses)

	s.start()
	s.awaitMetric("masqueraded_pods 2")
	s.awaitMetric("deleted_flows_total 0")
	expect(s.T, "strict", stream...)

	// A saved ruleset can be loaded again, and the agent repairs one that is lost.
	nft(s, "flush ruleset\n"+nft(s, "list ruleset"))
	flushRuleset(s)
	s.awaitMetric("repairs_total 1")
	late := s.run("late")
	s.says(late, "Masqueraded", forwarding.Masquerade)
	s.answers(late, late.gateways)
	s.answers(g, g.gateways)
}

func closesTheGateWhereRepliesBypass(s *site) {
	s.start("--mode=direct")
	pod := newPod(s, "game")
	detach := s.redirect(s.T, pod, false, pod.gateways)
	g := s.bind(pod, "tcp+udp")
	s.says(g, "RepliesBypassNode", forwarding.Direct)
	stream := s.unanswered(g)
	// A test from the node would have passed.
	expect(s.T, "game", (*peer)(nil).dial(s, "tcp", pod.gateways[0], g.port))

	s.start()
	s.says(g, "Masqueraded", forwarding.Masquerade)
	expect(s.T, "game", stream...)

	detach()
	s.start()
	s.says(g, "Forwarded", forwarding.Direct)
	s.answers(g, s.client.addresses)
}

func followsUnansweredClients(s *site) {
	s.attach = func(name string) *peer {
		pod := newPeer(s, name)
		s.redirect(s.T, pod, true, s.client.addresses)
		return pod
	}
	g := s.run("game")
	s.says(g, "Forwarded", forwarding.Direct)
	stream := s.unanswered(g)
	s.says(g, "Masqueraded", forwarding.Masquerade)
	expect(s.T, "game", stream...)

	s.start()
	next := s.run("next")
	s.says(next, "Masqueraded", forwarding.Masquerade)
	s.answers(next, next.gateways)
	s.answers(g, g.gateways)
}

// stopRouting keeps the client from routing redirected replies back to the node.
func (s *site) stopRouting() {
	s.client.do(s, func() error {
		nft(s, "table inet router { chain through { type filter hook forward priority 0; policy drop; }; }")
		return nil
	})
}

func ignoresUnansweredPods(s *site) {
	s.stopRouting()
	pod, neighbour := newPod(s, "game"), newPeer(s, "neighbour")
	s.redirect(s.T, pod, true, neighbour.addresses)
	g := s.bind(pod, "tcp+udp")
	s.says(g, "Forwarded", forwarding.Direct)
	for _, address := range s.client.gateways {
		if answer, err := echo.AskOn(neighbour.dial(s, "udp", address, g.port), brief); err == nil {
			s.Fatalf("%s answers %+v", address, answer)
		}
	}

	// A new agent looks for unanswered clients in its first pass.
	s.start()
	s.says(s.run("next"), "Forwarded", forwarding.Direct)
	s.answers(g, s.client.addresses)
}

func closesTheGateWhereNothingHelps(s *site) {
	s.stopRouting()
	pod := newPod(s, "game")
	s.redirect(s.T, pod, false, [2]netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()})
	g := s.bind(pod, "tcp+udp")
	s.says(g, "RepliesBypassNode", forwarding.Masquerade)
	s.unanswered(g)
}

func closesTheGateWithoutTracking(s *site) {
	s.stopRouting()
	legacy, redirected := newPod(s, "legacy"), newPod(s, "redirected")
	s.redirect(s.T, redirected, false, redirected.gateways)
	for _, pod := range []*peer{legacy, redirected} {
		untrack(s.T, pod)
		g := s.bind(pod, "tcp+udp")
		s.says(g, "RepliesBypassNode", forwarding.Masquerade)
		s.unanswered(g)
	}
}

func masqueradesOnRequest(s *site) {
	s.start("--mode=masquerade")
	g := s.run("game")
	s.says(g, "Masqueraded", forwarding.Masquerade)
	s.answers(g, g.gateways)

	// A Service's clients keep their addresses.
	nft(s, fmt.Sprintf("table ip proxy { chain in { type nat hook prerouting priority dstnat; tcp dport 80 dnat to %s:%d; }; }", g.addresses[0], podPort))
	if got, err := echo.AskOn(s.client.dial(s, "tcp", s.client.gateways[0], 80), echo.Timeout); got.Client != s.client.addresses[0] {
		s.Errorf("through a Service: got %+v, %v", got, err)
	}
}

// The pod answers the node and nobody else, which is just how a bypass would look to a test that only counts answers.
func silenceChangesNothing(s *site) {
	pod := newPod(s, "silent")
	pod.firewall(s.T, fmt.Sprintf("ip saddr != %s drop; meta l4proto { tcp, udp } ip6 saddr != %s drop", pod.gateways[0], pod.gateways[1]))
	silent := s.bind(pod, "tcp+udp")
	s.says(silent, "PathUnverified", "")
	s.unanswered(silent)

	// A pod without ports shows the path.
	bystander := testenv.Pod(s.namespace, "bystander")
	bystander.Spec.HostNetwork, bystander.Spec.NodeName = false, "node"
	bystander = s.cluster.Create(s, bystander)
	setAddresses(s, s.cluster, bystander, newPeer(s, "bystander").addresses)
	s.says(silent, "Forwarded", forwarding.Direct)

	// A new agent looks for unanswered clients in its first pass.
	g := s.run("game")
	s.start()
	s.says(g, "Forwarded", forwarding.Direct)
	s.answers(g, s.client.addresses)
	s.awaitMetric("masqueraded_pods 0")
	s.unanswered(silent)
}
