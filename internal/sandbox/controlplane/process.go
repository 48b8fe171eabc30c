package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
)

// Command is a program and its first arguments.
type Command []string

// Process is a child process whose output goes to a file.
type Process struct {
	*os.Process
	// Log is the path of the file.
	Log string
	// Done is closed once the process has exited.
	Done <-chan struct{}
}

// Start runs the command with more arguments, appending its output to the file log.
func (c Command) Start(log string, args ...string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(c[0], slices.Concat(c[1:], args)...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = childAttributes()
	if err := cmd.Start(); err != nil {
		_ = out.Close()
		return nil, fmt.Errorf("starting %s: %w", c[0], err)
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why it ended
		_ = out.Close()
		close(done)
	}()
	return &Process{Process: cmd.Process, Log: log, Done: done}, nil
}

// Stop kills the process and waits for it. A nil or finished process is left alone.
func (p *Process) Stop() {
	if p != nil {
		_ = p.Kill() // fails only if it has exited
		<-p.Done
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// LogTail returns the last few kilobytes of the process's output.
func (p *Process) LogTail() string {
	data, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	return string(data[max(0, len(data)-4096):])
}

// Server is an etcd member or an API server, whose address and data outlast its process.
type Server struct {
	*Process
	// URL is where it serves clients.
	URL string

	command Command
	log     string
}

// Restart kills the server's process, if it has one, and starts another.
func (s *Server) Restart() (err error) {
	s.Stop()
	s.Process, err = s.command.Start(s.log)
	return err
}
