//go:build e2e && (lifecycle || examples)

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	v1 "k8s.io/api/core/v1"

	"hostports.dev/scheduler/internal/ports/podports"
)

// control runs the program in E2E_NODE_CONTROL: docker for kind, whose nodes are
// containers, or a script that takes the same arguments for the two-kubelet cluster.
func control(t *testing.T, stdin io.Reader, args ...string) {
	t.Helper()
	cmd := exec.Command(os.Getenv("E2E_NODE_CONTROL"), args...)
	cmd.Stdin = stdin
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// onNode runs a command as root on a node. stdin may be nil.
func onNode(t *testing.T, node string, stdin io.Reader, command ...string) {
	t.Helper()
	control(t, stdin, append([]string{"exec", "--interactive", node}, command...)...)
}

// keepsItsPorts returns a check that a pod is the same one, with the same record, and ready.
func keepsItsPorts(before *v1.Pod) func(*v1.Pod) error {
	return func(pod *v1.Pod) error {
		if was, is := before.Annotations[podports.RecordKey], pod.Annotations[podports.RecordKey]; is != was || pod.UID != before.UID {
			return fmt.Errorf("pod %s had %s, and has %s", pod.Name, was, is)
		}
		return isReady(pod)
	}
}
