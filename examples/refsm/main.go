// Refsm is the reference subnet manager. It reads OpenSM's files and takes its flags.
//
//	refsm --sim --once                   bring a simulated fabric up, and exit
//	refsm --check -F opensm.conf         look for mistakes; needs no fabric
//	refsm --dry-run -F opensm.conf       show what taking the subnet over would write
//	refsm -F opensm.conf -p 14           manage the subnet
//
// SIGHUP reloads the files, SIGUSR2 rebalances the routes, and SIGTERM hands the
// subnet over to a standby. The unit refsm.service runs it under systemd. To embed
// a manager in a program of your own, see packages sm and sm/daemon.
package main

import (
	"context"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/daemon"
)

const about = `
Manages an InfiniBand subnet, as master or as standby. Try: refsm --sim --once

All of OpenSM's flags are known. Those not listed here have no effect, or are refused.
SIGHUP reloads the files, SIGUSR2 rebalances the routes, SIGTERM hands over.
Exit status: 0 success, 1 error, 2 bad usage, 3 degraded, 4 another manager is master.`

func main() {
	// The daemon owns the command line, OpenSM's files, the log, signals and notices to systemd.
	d := daemon.New("refsm", about)
	d.Main(func(ctx context.Context, config sm.Config) error {
		// A manager needs a local port: a real one, or a simulated one with --sim or --ibsim.
		conn, err := d.OpenPort(ctx)
		if err != nil {
			return err
		}
		// It keeps LIDs, partitions and multicast groups in a Store, which is a directory here.
		config.Store, err = d.OpenStore(conn)
		if err != nil {
			return err
		}
		if d.DryRun() {
			return d.Preview(ctx, conn, config)
		}
		manager, err := sm.New(conn, config)
		if err != nil {
			return err
		}
		return d.Run(ctx, manager)
	})
}
