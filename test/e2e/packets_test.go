//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
	"hostports.dev/scheduler/test/e2e/echo"
	"hostports.dev/scheduler/test/testenv"
)

var networks = []string{"tcp", "udp"}

// portOf returns the number that the pod was given under a name.
func portOf(t *testing.T, pod *v1.Pod, name string) int {
	t.Helper()
	port, err := strconv.Atoi(pod.Annotations[podports.PortPrefix+name])
	testenv.Must(t, err)
	return port
}

func nodeOf(pod *v1.Pod) worker {
	return workers[slices.IndexFunc(workers, func(w worker) bool { return w.name == pod.Spec.NodeName })]
}

// endpoints returns a port on each of the node's addresses.
func (w worker) endpoints(port int) (endpoints []string) {
	for _, address := range w.addresses {
		endpoints = append(endpoints, netip.AddrPortFrom(address, uint16(port)).String())
	}
	return endpoints
}

// reaches asks once in every protocol and family. It fails unless the pod
// answers from containerPort, and has seen this machine's own address.
func reaches(pod *v1.Pod, hostPort, containerPort int) error {
	for _, endpoint := range nodeOf(pod).endpoints(hostPort) {
		for _, network := range networks {
			conn, err := net.DialTimeout(network, endpoint, echo.Timeout)
			if err != nil {
				return fmt.Errorf("pod %s: %w", pod.Name, err)
			}
			got, err := echo.AskOn(conn, echo.Timeout)
			if err := errors.Join(err, conn.Close()); err != nil {
				return fmt.Errorf("pod %s: %w", pod.Name, err)
			}
			client := netip.MustParseAddrPort(conn.LocalAddr().String()).Addr()
			if want := (echo.Answer{Server: pod.Name, Port: containerPort, Client: client}); got != want {
				return fmt.Errorf("%s %s answered %+v, want %+v", network, endpoint, got, want)
			}
		}
	}
	return nil
}

// get returns the body at HOST:PORT/PATH.
func get(address string) (string, error) {
	response, err := (&http.Client{Timeout: echo.Timeout}).Get("http://" + address)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	return string(body), errors.Join(err, response.Body.Close())
}

// isClosed fails unless the node itself refuses TCP on the port.
func isClosed(node worker, port int) error {
	for _, endpoint := range node.endpoints(port) {
		if answer, err := echo.Ask("tcp", endpoint); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(fmt.Errorf("%s is not refused: %+v", endpoint, answer), err)
		}
	}
	return nil
}

// packetPace is the time between a stream's questions.
const packetPace = 10 * time.Millisecond

// repeat calls send in the background, once in each period. The function that it
// returns stops that, and gives the number of calls and their first error.
func repeat(t *testing.T, period time.Duration, send func() error) (finish func() (int, error)) {
	var (
		calls int
		first error
		done  sync.WaitGroup
		quit  = make(chan struct{})
	)
	done.Go(func() {
		for pace := time.Tick(period); ; calls++ {
			select {
			case <-quit:
				return
			case <-pace:
			}
			if err := send(); first == nil {
				first = err
			}
		}
	})
	finish = sync.OnceValues(func() (int, error) {
		close(quit)
		done.Wait()
		return calls, first
	})
	t.Cleanup(func() { _, _ = finish() })
	return finish
}

// stream sends UDP from one socket per family without pause, as a game client
// does. awaitServer returns once each is answered by the named pod.
func stream(t *testing.T, node worker, port int) (awaitServer func(name string)) {
	t.Helper()
	var latest sync.Map // endpoint -> server
	for _, endpoint := range node.endpoints(port) {
		conn, err := net.Dial("udp", endpoint)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		repeat(t, packetPace, func() error {
			if answer, err := echo.AskOn(conn, 200*time.Millisecond); err == nil {
				latest.Store(endpoint, answer.Server)
			}
			return nil
		})
	}
	return func(name string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			for _, endpoint := range node.endpoints(port) {
				if server, _ := latest.Load(endpoint); server != name {
					return fmt.Errorf("the stream to %s was last answered by %v, want %s", endpoint, server, name)
				}
			}
			return nil
		})
	}
}

// watchLoss sends to the pod over new and lasting connections alike. The
// function that it returns fails the test if any question went unanswered.
func watchLoss(t *testing.T, pod *v1.Pod, hostPort, containerPort int) (check func()) {
	t.Helper()
	var lasting []net.Conn
	for _, endpoint := range nodeOf(pod).endpoints(hostPort) {
		for _, network := range networks {
			conn, err := net.Dial(network, endpoint)
			testenv.Must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			lasting = append(lasting, conn)
		}
	}
	finish := repeat(t, packetPace, func() error {
		for _, conn := range lasting {
			if _, err := echo.AskOn(conn, echo.Timeout); err != nil {
				return err
			}
		}
		return reaches(pod, hostPort, containerPort)
	})
	return func() {
		t.Helper()
		rounds, err := finish()
		if err != nil || rounds == 0 {
			t.Fatalf("in %d rounds: %v", rounds, err)
		}
		t.Logf("%d questions to %s, none lost", rounds*2*len(lasting), pod.Name)
	}
}
