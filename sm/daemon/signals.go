package daemon

import (
	"context"
	"errors"
	"log/slog"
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

func obeySignals(ctx context.Context, d *Daemon) {
	for {
		select {
		case <-ctx.Done():
			return
		case caught := <-d.signals:
			switch signalActions[caught] {
			case reopenLog:
				reopenLogFile(d)
			case reload:
				notify(d.Log, systemd.SdNotifyReloading)
				logOutcome(ctx, d.Log, "reload", d.Reload(ctx))
				notify(d.Log, systemd.SdNotifyReady)
			case rebalance:
				logOutcome(ctx, d.Log, "rebalance", d.manager.Rebalance(ctx))
			}
		}
	}
}

func logOutcome(ctx context.Context, log *slog.Logger, what string, err error) {
	switch {
	case ctx.Err() != nil:
	case err == nil:
		log.Info(what + " done")
	case errors.As(err, new(*sm.DegradedError)):
		log.Warn(what+" done in part", "error", err)
	default:
		log.Error(what+" failed", "error", err)
	}
}
