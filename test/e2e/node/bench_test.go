//go:build e2e && linux

package node

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hostports.dev/scheduler/internal/controlplane"
	"hostports.dev/scheduler/pkg/nodeconfig"
	"hostports.dev/scheduler/pkg/podports"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

var agents = flag.String("agents", "agent", "the programs in bin/ that BenchmarkNewForward measures in turn, separated by commas")

// BenchmarkNewForward runs the agent's binary beside a real API server, with 100
// dual-stack pods of 100 UDP ports each. It times each further pod from just
// before its address is sent to the API server until a client that was already
// sending gets an answer, which bounds the agent's share from above.
func BenchmarkNewForward(b *testing.B) {
	for program := range strings.SplitSeq(*agents, ",") {
		b.Run(program, func(b *testing.B) { benchmarkNewForward(b, program) })
	}
}

func benchmarkNewForward(b *testing.B, program string) {
	newNode(b)
	client, pod := newPeer(b, "client"), newPod(b, "pod")
	// The client learns at once that a port is closed, however often it asks.
	testenv.Must(b, os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
	built := func(path string) controlplane.Command {
		return controlplane.Command{filepath.Join(testenv.Root(), "bin", path)}
	}
	cluster := testenv.New(b, controlplane.Options{Etcd: built("e2e/etcd"), APIServer: built("e2e/kube-apiserver")})
	cluster.AddNode(b, testenv.Node("node"))
	namespace := cluster.Namespace(b, map[string]string{podports.AllowForwardingLabel: "true"})
	for i := range 100 {
		resident := bind(b, cluster, namespace, fmt.Sprint("resident-", i), "udp,count=100", 10000+100*i)
		setAddresses(b, cluster, resident, [2]netip.Addr{netip.AddrFrom4([4]byte{10, 1, 0, byte(i + 1)}), netip.MustParseAddr(fmt.Sprintf("fd01::%d", i+1))})
	}

	started := time.Now()
	agent, err := built(program).Start(filepath.Join(b.TempDir(), "agent.log"), "--kubeconfig="+cluster.Kubeconfig, "--node-name=node")
	testenv.Must(b, err)
	defer agent.Stop()
	testenv.Eventually(b, func() error {
		if agent.Exited() {
			b.Fatal(agent.LogTail())
		}
		node, err := cluster.Client.CoreV1().Nodes().Get(b.Context(), "node", metav1.GetOptions{})
		if err == nil && !nodeconfig.New(node).Forwarding {
			err = errors.New("the agent has not labelled the node")
		}
		return err
	})
	filled := time.Since(started)

	var took []time.Duration
	for b.Loop() {
		port := uint16(hostPort + len(took)%10000)
		next := bind(b, cluster, namespace, fmt.Sprint("new-", len(took)), fmt.Sprint(podPort, "/udp"), int(port))
		conn := client.dial(b, "udp", client.gateways[0], port)
		awaitAnswer(b, conn, false)
		start := time.Now()
		setAddresses(b, cluster, next, pod.addresses)
		awaitAnswer(b, conn, true)
		took = append(took, time.Since(start))
		cluster.Delete(b, next)
		awaitAnswer(b, conn, false)
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	for unit, d := range map[string]time.Duration{"p50-ms": took[len(took)/2], "p99-ms": took[len(took)*99/100], "max-ms": took[len(took)-1], "first-fill-ms": filled} {
		b.ReportMetric(d.Seconds()*1000, unit)
	}
	b.ReportMetric(float64(peakKiB(b, agent.Pid))/1024, "agent-peak-MiB")
}

func bind(b *testing.B, cluster *testenv.Cluster, namespace, name, value string, port int) *v1.Pod {
	b.Helper()
	pod := testenv.Pod(namespace, name, "game: "+value)
	pod.Spec.HostNetwork = false
	pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: podports.ForwardedGate}}
	return cluster.BindWithPorts(b, cluster.Create(b, pod), "node", port)
}

func setAddresses(b *testing.B, cluster *testenv.Cluster, pod *v1.Pod, addresses [2]netip.Addr) {
	b.Helper()
	patch, err := json.Marshal(map[string]v1.PodStatus{"status": {PodIP: addresses[0].String(), PodIPs: []v1.PodIP{{IP: addresses[0].String()}, {IP: addresses[1].String()}}}})
	testenv.Must(b, err)
	_, err = cluster.Client.CoreV1().Pods(pod.Namespace).Patch(b.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	testenv.Must(b, err)
}

// awaitAnswer asks every millisecond until the port is open, or closed.
func awaitAnswer(b *testing.B, conn net.Conn, open bool) {
	b.Helper()
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := echo.AskOn(conn, 20*time.Millisecond); open && err == nil || !open && errors.Is(err, syscall.ECONNREFUSED) {
			return
		}
	}
	b.Fatalf("%s never became open=%t", conn.RemoteAddr(), open)
}

// peakKiB returns a process's highest resident memory.
func peakKiB(b *testing.B, pid int) (peak int) {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	testenv.Must(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	testenv.Must(b, err)
	return peak
}

// BenchmarkNewConnection times TCP handshakes through tables of three sizes. The
// sizes take turns, so that a busy machine and a filling conntrack table slow all alike.
func BenchmarkNewConnection(b *testing.B) {
	const rounds = 10
	k, client, pod := newNode(b), newPeer(b, "client"), newPeer(b, "pod")
	var listener net.Listener
	pod.do(b, func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(":", podPort))
		return err
	})
	defer func() { _ = listener.Close() }()
	took := map[int][]time.Duration{}
	sizes := []int{1, 1000, 10000}
	for range rounds {
		for _, size := range sizes {
			apply(b, k, to(pod, size, podports.TCP))
			client.do(b, func() error {
				for range b.N {
					start := time.Now()
					conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(client.gateways[0], hostPort)))
					if err != nil {
						return err
					}
					took[size] = append(took[size], time.Since(start))
					accepted, err := listener.Accept()
					if err != nil {
						return err
					}
					// A reset leaves no socket in TIME_WAIT to slow the next choice of port.
					if err := errors.Join(conn.SetLinger(0), conn.Close(), accepted.Close()); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	median := func(size int) float64 {
		slices.Sort(took[size])
		return float64(took[size][len(took[size])/2])
	}
	b.ReportMetric(median(1), "ns/op")
	for _, size := range sizes[1:] {
		b.ReportMetric(median(size)/median(1), fmt.Sprintf("times-with-%d-ports", size))
	}
}
