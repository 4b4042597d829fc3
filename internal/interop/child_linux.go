package interop

import "syscall"

// childAttributes has the kernel kill a child if the test binary crashes or times out.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
