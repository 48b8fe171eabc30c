package controlplane

import "syscall"

// childAttributes keeps Ctrl-C from children, which their parent stops in
// order, and has the kernel kill them if the parent dies first.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
