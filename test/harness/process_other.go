//go:build !linux

package harness

import "syscall"

// childAttributes leaves a child in its parent's process group, where Ctrl-C reaches it. Only Linux can
// tie it to the parent's life.
func childAttributes() *syscall.SysProcAttr { return nil }
