//go:build !unix

package daemon

import (
	"os"
	"syscall"
)

var signalActions = map[os.Signal]action{syscall.SIGHUP: reload}
