//go:build !linux

package interop

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
