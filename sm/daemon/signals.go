package daemon

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/ibkit/ibkit/sm"
)

type action uint8

const (
	reopenLog action = iota
	reload
	rebalance
)

func catchSignals() (signals <-chan os.Signal, stop func()) {
	const queued = 8
	caught := make(chan os.Signal, queued)
	signal.Notify(caught, slices.Collect(maps.Keys(signalActions))...)
	return caught, func() { signal.Stop(caught) }
}

func (d *Daemon) obeySignals(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case caught := <-d.signals:
			switch signalActions[caught] {
			case reopenLog:
				d.reopenLog()
			case reload:
				d.notify(systemd.SdNotifyReloading)
				d.logOutcome(ctx, "reload", d.Reload(ctx))
				d.notify(systemd.SdNotifyReady)
			case rebalance:
				d.logOutcome(ctx, "rebalance", d.manager.Rebalance(ctx))
			}
		}
	}
}

func (d *Daemon) logOutcome(ctx context.Context, what string, err error) {
	switch {
	case ctx.Err() != nil:
	case err == nil:
		d.Log.Info(what + " done")
	case errors.As(err, new(*sm.DegradedError)):
		d.Log.Warn(what+" done in part", "error", err)
	default:
		d.Log.Error(what+" failed", "error", err)
	}
}
