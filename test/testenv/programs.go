package testenv

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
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
	out, err := run(filepath.Join(Root(), dir), "go", "tool", "-n", name)
	return controlplane.Command{out}, err
}

var built sync.Map // name -> func() error

// Program returns cmd/<name>, brought up to date once per test binary by `make bin/<name>`.
func Program(t testing.TB, name string) controlplane.Command {
	t.Helper()
	build, _ := built.LoadOrStore(name, sync.OnceValue(func() error {
		_, err := run(Root(), "make", "bin/"+name)
		return err
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return controlplane.Command{filepath.Join(Root(), "bin", name)}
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
