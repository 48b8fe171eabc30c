//go:build e2e && linux

package node

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hostports.dev/scheduler/internal/ports/nodeconfig"
	"hostports.dev/scheduler/internal/ports/podports"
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
	cluster, namespace := newCluster(b)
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
	cpuBefore := cpuTime(b, agent.Pid)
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
	b.ReportMetric((cpuTime(b, agent.Pid)-cpuBefore).Seconds()*1000/float64(len(took)), "agent-cpu-ms/pod")
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	for unit, d := range map[string]time.Duration{"p50-ms": took[len(took)/2], "p99-ms": took[len(took)*99/100], "max-ms": took[len(took)-1], "first-fill-ms": filled} {
		b.ReportMetric(d.Seconds()*1000, unit)
	}
	b.ReportMetric(float64(peakKiB(b, agent.Pid))/1024, "agent-peak-MiB")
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

// cpuTime returns what a process and its finished children have used.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	b.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testenv.Must(b, err)
	for _, field := range strings.Fields(string(stat))[13:17] { // utime to cstime in proc_pid_stat(5)
		ticks, err := strconv.Atoi(field)
		testenv.Must(b, err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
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
