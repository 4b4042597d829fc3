//go:build unix

package daemon

import (
	"os"
	"syscall"
)

// SIGUSR1 does nothing: sites' logrotate scripts send it to OpenSM, and it must not move routes.
var signalActions = map[os.Signal]action{syscall.SIGHUP: reload, syscall.SIGUSR1: nothing, syscall.SIGUSR2: rebalance}
