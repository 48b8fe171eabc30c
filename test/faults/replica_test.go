package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
	"hostports.dev/scheduler/test/faults/proxy"
	"hostports.dev/scheduler/test/testenv"
)

// Timings of leader election.
const (
	noElection   = ""
	shortLease   = "leaseDuration: 5s, renewDeadline: 4s, retryPeriod: 500ms"
	longLease    = "leaseDuration: 10m, renewDeadline: 5m, retryPeriod: 250ms"
	quickStandby = "leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 250ms"
	defaultLease = "leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s"
)

// config returns a scheduler configuration with these HostPortsArgs.
func config(args, lease string) string {
	text := testenv.Config(args) + "podMaxBackoffSeconds: 1\n"
	if lease == noElection {
		return text
	}
	return strings.Replace(text, "leaderElect: false", fmt.Sprintf("leaderElect: true, resourceName: %s, %s", leaseName, lease), 1)
}

// replica is a place for one scheduler process after another, behind its own proxy.
type replica struct {
	*proxy.Proxy
	process *controlplane.Process

	t          testing.TB
	program    controlplane.Command
	kubeconfig string
	config     string
	signalled  bool // the test has told process to end
}

func newReplica(t testing.TB, server *rest.Config, program controlplane.Command, config string) *replica {
	t.Helper()
	p, err := proxy.Start(server)
	testenv.Must(t, err)
	t.Cleanup(p.Close)
	r := &replica{Proxy: p, t: t, program: program, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), config: config}
	testenv.Must(t, controlplane.WriteKubeconfig(p.Config, r.kubeconfig))
	return r
}

func (r *replica) start() {
	r.process, r.signalled = testenv.RunScheduler(r.t, r.program, r.kubeconfig, r.config), false
}

func (r *replica) signal(signal syscall.Signal) {
	r.signalled = r.signalled || signal == syscall.SIGTERM || signal == syscall.SIGKILL
	_ = r.process.Signal(signal) // fails only if it has exited
}

// revive starts a process if none is running, as a kubelet would. A restart
// would hide a crash, so the test fails if the last one led and ended unasked
// for any reason but the loss of its lease.
func (r *replica) revive() {
	r.t.Helper()
	if r.process != nil {
		if !r.process.Exited() {
			return
		}
		data, err := os.ReadFile(r.process.Log)
		testenv.Must(r.t, err)
		logged := func(s string) bool { return strings.Contains(string(data), s) }
		if logged("panic") || logged("fatal error") || logged("cache is corrupted") ||
			logged("Successfully acquired lease") && !r.signalled && !logged("Failed to renew lease") {
			r.t.Fatalf("the scheduler crashed:\n%s", r.process.LogTail())
		}
	}
	r.start()
}

// awaitExit returns once the process has ended.
func (r *replica) awaitExit() {
	r.t.Helper()
	testenv.Eventually(r.t, func() error { return unless(r.process.Exited(), "the scheduler still runs") })
}

// unless makes a condition into a check for testenv.Eventually.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// ouster is a way in which a leader stops leading.
type ouster struct {
	name string
	// oust returns what lets the leader go on, once another leads.
	oust func(leader *replica) (resume func())
}

func bySignal(signal syscall.Signal) func(*replica) func() {
	return func(leader *replica) func() {
		leader.signal(signal)
		return func() { leader.signal(syscall.SIGCONT) }
	}
}

var (
	terminated = ouster{"SIGTERM", bySignal(syscall.SIGTERM)}
	killed     = ouster{"SIGKILL", bySignal(syscall.SIGKILL)}
	frozen     = ouster{"SIGSTOP", bySignal(syscall.SIGSTOP)}
	cutOff     = ouster{"cut off", func(leader *replica) func() {
		openRequests, openEvents := leader.Requests.Shut(), leader.PodEvents.Shut()
		return func() { openRequests(); openEvents() }
	}}
	ousters = []ouster{terminated, killed, frozen, cutOff}
)
