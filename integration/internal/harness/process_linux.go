package harness

import "syscall"

// childAttributes ends a child with the test binary, even if that one panics
// or times out and so runs no clean-up.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
