package harness

import "syscall"

// childAttributes ties a child's life to its parent's, even through kill -9. A process group of its own
// keeps Ctrl-C from the child, so that the parent decides the order of the shutdown.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
