//go:build e2e && linux

package monitoring

import (
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// TestMain moves the tests to network and PID namespaces of their own. The agent
// then writes no rule on the machine, and no process outlives the tests.
func TestMain(m *testing.M) {
	const marker = "HOSTPORTS_E2E_ISOLATED"
	if os.Getenv(marker) != "" && os.Getpid() == 1 {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			log.Fatalf("bringing up loopback: %v", err)
		}
		os.Exit(m.Run())
	}
	child := exec.Command("unshare", append([]string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}, os.Args...)...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), marker+"=1"), os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Run(); err != nil {
		log.Fatal(err)
	}
}
