//go:build unix

package daemon

import (
	"os"
	"syscall"
)

// SIGUSR1 is what sites' logrotate scripts send to OpenSM.
var signalActions = map[os.Signal]action{syscall.SIGHUP: reload, syscall.SIGUSR1: reopenLog, syscall.SIGUSR2: rebalance}
