//go:build !unix

package daemon

import (
	"errors"
	"syscall"
)

func newSession() *syscall.SysProcAttr { return nil }

func dropStreams() error { return errors.ErrUnsupported }
