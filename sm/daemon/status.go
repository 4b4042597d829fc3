package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// settled reports whether the manager has found its role and, as master, has been over the subnet.
// One that failed to start is not-active too, but with no reason.
func settled(d *Daemon, s *sm.Snapshot) bool {
	if s.Role() == mad.SMNotActive {
		return s.Reason() != "" || d.started.Config.Election.Inactive
	}
	return s.Configured() || s.Role() == mad.SMStandby
}

// describe gives the state in one line.
func describe(s *sm.Snapshot) string {
	switch {
	case s.Configured() && s.Policy().Held():
		return "master; the partition policy is held: see the log"
	case s.Up():
		return "master; the subnet is up"
	case s.Configured():
		return fmt.Sprintf("master; the subnet is degraded by %s", textfile.Count(len(s.Problems()), "problem"))
	case s.Role() == mad.SMStandby:
		return fmt.Sprintf("standby; the master is %v", s.Master())
	case s.Role() == mad.SMNotActive:
		return "not active"
	case s.Role() == mad.SMMaster:
		return "master; configuring the subnet"
	}
	return "discovering the subnet"
}

// showProgress keeps a status line on a terminal while the manager has not settled.
func showProgress(ctx context.Context, d *Daemon) {
	if !d.progress.terminal || d.parent != nil || logPath(d) == "stdout" {
		return
	}
	defer d.progress.set("")
	for since := time.Now(); ; {
		if s := d.manager.Snapshot(); settled(d, s) {
			d.progress.set("")
			since = time.Now()
		} else {
			stats := d.manager.Stats()
			d.progress.set(fmt.Sprintf("%s: %d packets, %.1f s", cmp.Or(stats.Stage, describe(s)), stats.Packets, time.Since(since).Seconds()))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// notifySystemd reports readiness and status, and feeds the watchdog while the manager's loop turns.
// The service is ready once the port is claimed: a link may stay down, and a large subnet may take,
// for longer than systemd lets a service start.
func notifySystemd(ctx context.Context, d *Daemon) {
	defer notify(d.Log, systemd.SdNotifyStopping)
	select {
	case <-d.claimed:
		notify(d.Log, systemd.SdNotifyReady)
	case <-ctx.Done():
		return
	}
	watchdog, err := systemd.SdWatchdogEnabled(false)
	if err != nil {
		d.Log.Warn("systemd's watchdog is not fed", "error", err)
	}
	period := time.Hour
	if watchdog > 0 {
		period = watchdog / 3
	}
	status := ""
	for {
		tick, cancel := context.WithTimeout(ctx, period)
		s, err := d.manager.Await(tick, func(s *sm.Snapshot) bool { return describe(s) != status })
		timedOut := tick.Err() != nil
		cancel()
		if ctx.Err() != nil || err != nil && !timedOut {
			return
		}
		if now := describe(s); now != status {
			status = now
			notify(d.Log, "STATUS="+status)
		}
		if watchdog > 0 && d.manager.Health() == nil {
			notify(d.Log, systemd.SdNotifyWatchdog)
		}
	}
}

// notify does nothing unless systemd started the program.
func notify(log *slog.Logger, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		log.Warn("cannot notify systemd", "error", err)
	}
}
