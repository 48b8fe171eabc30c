//go:build !linux

package agent

import "errors"

var errNotLinux = errors.New("the agent runs only on Linux")

func openSockets() (Sockets, error) { return nil, errNotLinux }

func (*Options) openKernel() error { return errNotLinux }
