// Refsm is the reference subnet manager. It reads OpenSM's files and takes its flags.
//
//	refsm --sim --once                   bring a simulated fabric up, and exit
//	refsm --check -F opensm.conf         look for mistakes; needs no fabric
//	refsm --dry-run -F opensm.conf       show what taking the subnet over would write
//	refsm -F opensm.conf -p 14           manage the subnet
//
// SIGHUP reloads the files, SIGUSR2 rebalances the routes, and SIGTERM hands the
// subnet over to a standby. The unit refsm.service runs it under systemd. To embed
// a manager in a program of your own, see package sm.
package main

import (
	"github.com/ibkit/ibkit/internal/cli"
	"github.com/ibkit/ibkit/internal/daemon"
)

const about = `
Manages an InfiniBand subnet, as master or as standby. Try: refsm --sim --once

All of OpenSM's flags are known. Those not listed here have no effect, or are refused.
SIGHUP reloads the files, SIGUSR2 rebalances the routes, SIGTERM hands over.
Exit status: 0 success, 1 error, 2 bad usage, 3 degraded, 4 another manager is master.`

func main() {
	p := cli.New("refsm", "[options]", about)
	d := daemon.New(p)
	d.Main(d.Run)
}
