//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// surviveInBackground has a read from the terminal fail in a background job, where it would stop the process.
func surviveInBackground() { signal.Ignore(syscall.SIGTTIN) }
