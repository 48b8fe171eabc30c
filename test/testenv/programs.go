package testenv

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"hostports.dev/scheduler/internal/sandbox/controlplane"
)

// Root returns the directory of the main module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Tool builds a tool of the module in dir, relative to Root, and returns its
// path in Go's build cache.
func Tool(dir, name string) (controlplane.Command, error) {
	out, err := runOnce(filepath.Join(Root(), dir), "go", "tool", "-n", name)
	return controlplane.Command{out}, err
}

// Program returns cmd/<name>, brought up to date once per test binary by `make bin/<name>`.
func Program(t testing.TB, name string) controlplane.Command {
	t.Helper()
	_, err := runOnce(Root(), "make", "bin/"+name)
	Must(t, err)
	return controlplane.Command{filepath.Join(Root(), "bin", name)}
}

// withOwnPace keeps the GOGC that the Makefile sets for the servers from a program, which then collects garbage as it does when installed.
func withOwnPace(program controlplane.Command) controlplane.Command {
	return append(controlplane.Command{"env", "-u", "GOGC"}, program...)
}

var results sync.Map // directory and command -> func() (string, error)

// runOnce is run for a build. Go takes up to two seconds just to see that a large program is up to date.
func runOnce(dir string, command ...string) (string, error) {
	result, _ := results.LoadOrStore(fmt.Sprint(dir, command), sync.OnceValues(func() (string, error) { return runShared(dir, command) }))
	return result.(func() (string, error))()
}

// runShared lets the test binaries of one `make test` share a build's output, through the directory in HOSTPORTS_BUILDS.
func runShared(dir string, command []string) (string, error) {
	shared := os.Getenv("HOSTPORTS_BUILDS")
	if shared == "" {
		return run(dir, command...)
	}
	file, err := os.OpenFile(filepath.Join(shared, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, dir, command)))), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // which unlocks it
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if known, err := io.ReadAll(file); err != nil || len(known) > 0 {
		return strings.TrimSpace(string(known)), err
	}
	out, err := run(dir, command...)
	if err == nil {
		_, err = fmt.Fprintln(file, out)
	}
	return out, err
}

func run(dir string, command ...string) (string, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	// The race detector turns cgo on for the test; the programs keep the usual flags.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
