package daemon_test

import (
	"context"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/daemon"
)

// This is the main function of a whole subnet manager. Try it with --sim --once.
func Example() {
	d := daemon.New("mysm", "Manages an InfiniBand subnet.")
	d.Main(func(ctx context.Context, config sm.Config) error {
		conn, err := d.OpenPort(ctx)
		if err != nil {
			return err
		}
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
