package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/testenv"
)

// early is a scheduler that was started before its API server.
type early struct {
	*controlplane.Process
	cluster *testenv.Cluster
	// address is where it looks for the API server, and endpoint is where it serves.
	address, endpoint string
}

func freeAddress(t *testing.T) (address, port string) {
	number, err := controlplane.FreePort()
	testenv.Must(t, err)
	return "127.0.0.1:" + strconv.Itoa(number), strconv.Itoa(number)
}

// startEarly returns once the scheduler has missed the API server and passes the chart's probes.
func startEarly(t *testing.T, c *testenv.Cluster, config string, flags ...string) *early {
	t.Helper()
	address, _ := freeAddress(t)
	endpoint, port := freeAddress(t)
	client, kubeconfig := rest.CopyConfig(c.Config), filepath.Join(t.TempDir(), "kubeconfig")
	client.Host = "https://" + address
	testenv.Must(t, controlplane.WriteKubeconfig(client, kubeconfig))
	flags = append(flags, "--secure-port="+port, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig)
	s := &early{testenv.RunScheduler(t, testenv.Program(t, "scheduler"), kubeconfig, config, flags...), c, address, endpoint}
	testenv.Eventually(t, func() error {
		if s.Exited() {
			t.Fatal("the scheduler did not wait")
		}
		return errors.Join(s.logged("Waiting for the API server"), s.serves("/livez", "ok"), s.serves("/healthz", "ok"))
	})
	return s
}

func (s *early) logged(want string) error {
	log, err := os.ReadFile(s.Log)
	if err == nil && !strings.Contains(string(log), want) {
		err = fmt.Errorf("the log lacks %q", want)
	}
	return err
}

// serves returns nil if the path answers with a text that contains want.
func (s *early) serves(path, want string) error {
	config := &rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Timeout: testenv.Patience}
	if path == "/metrics" { // a token can be checked only once the API server is up
		config.BearerToken = s.cluster.Config.BearerToken
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	response, err := client.Get("https://" + s.endpoint + path)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		err = fmt.Errorf("%s: %s, want %q", path, response.Status, want)
	}
	return errors.Join(err, response.Body.Close())
}

// startServer makes the cluster's API server answer at the address that the scheduler has.
func (s *early) startServer(t *testing.T) {
	target, err := url.Parse(s.cluster.Config.Host)
	testenv.Must(t, err)
	listener, err := net.Listen("tcp", s.address)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, listener.Close()) })
	relay := func(to, from net.Conn) { _, _ = io.Copy(to, from); _ = to.Close() }
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target.Host); err == nil {
				go relay(server, client)
				go relay(client, server)
			}
		}
	}()
}

func (s *early) awaitExit(t *testing.T, lastWords string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !s.Exited() {
			return errors.New("the scheduler is running")
		}
		return s.logged(lastWords)
	})
}

func TestSchedulerWaitsForTheAPIServer(t *testing.T) {
	for name, args := range map[string]string{"pools in the file": "{}", "pools in the API": "{poolSource: API}"} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.node("n1", nil)
			e.installCRD()
			e.applyPool("default", "20000")
			scheduler := startEarly(t, cluster, testenv.Config(args))
			scheduler.startServer(t)
			if event := cluster.Event(t, e.binds(e.pod("a", "p: tcp,port=20000")), "Scheduled"); !strings.Contains(event, "p=20000/TCP") {
				t.Errorf("the event says %q", event)
			}
			e.must(scheduler.serves("/metrics", "hostports_assignments_total"))
		})
	}
}

func TestWaitingSchedulerStopsWhenAsked(t *testing.T) {
	scheduler := startEarly(t, cluster, "")
	testenv.Must(t, scheduler.Signal(syscall.SIGTERM))
	scheduler.awaitExit(t, "Requested to terminate")
}
