package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

const (
	// onceSweeps is how often --once goes over a degraded subnet again: a lost packet is no lasting problem.
	onceSweeps = 3
	// handoverWait covers the sweep that OpenSM finishes before it hands over.
	handoverWait = time.Minute
)

// summary is the result of --once.
type summary struct {
	State    string   `json:"state"`
	Master   mad.GUID `json:"master,omitzero"`
	Switches int      `json:"switches"`
	Hosts    int      `json:"hosts"`
	Engine   string   `json:"engine,omitzero"`
	Seconds  float64  `json:"seconds"`
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

// configureOnce waits until the subnet is configured, and prints the summary of --once.
func configureOnce(ctx context.Context, d *Daemon) error {
	started := time.Now()
	isSettled := func(s *sm.Snapshot) bool { return settled(d, s) }
	s, err := d.manager.Await(ctx, isSettled)
	if err == nil && dueHandover(&d.started.Config, s) {
		wait, cancel := context.WithTimeout(ctx, handoverWait)
		defer cancel()
		s, _ = d.manager.Await(wait, (*sm.Snapshot).Configured) // After a timeout, s tells which role this manager has instead.
	}
	if err == nil && s.Configured() {
		err = seeToKeys(ctx, d.manager, &d.flags.keys)
		s = d.manager.Snapshot()
	}
	if err == nil && s.Configured() && d.flags.accept != "" {
		if err := acceptRemedy(ctx, d.manager, d.out, &d.flags); err != nil {
			return err
		}
		_ = d.manager.Sweep(ctx) // The snapshot holds the outcome.
		s, err = d.manager.Await(ctx, isSettled)
	}
	for sweeps := 0; err == nil && s.Configured() && !s.Up() && sweeps < onceSweeps; sweeps++ {
		_ = d.manager.Sweep(ctx) // The snapshot holds the outcome.
		s, err = d.manager.Await(ctx, isSettled)
	}
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		return err
	}
	d.progress.set("")
	if !d.out.verbose {
		d.logLevel.Set(slog.LevelError) // With --once, leaving the subnet without a master needs no warning.
	}
	result := summarize(s, time.Since(started))
	switch {
	case !s.Configured():
		err = fmt.Errorf("nothing was configured: this manager is %s%w", describe(s), exitStatus(ExitNotMaster))
	case !s.Up():
		err = exitStatus(ExitDegraded)
	}
	if d.out.json {
		return errors.Join(d.out.printJSON(result), err)
	}
	if s.Configured() {
		fmt.Fprintf(d.out, "subnet %s in %.2f s: switches %d, host ports %d, routed by %s\n",
			result.State, result.Seconds, result.Switches, result.Hosts, cmp.Or(result.Engine, "no engine"))
		d.out.list("problem", result.Problems)
		d.out.list("warning", result.Warnings)
	}
	return err
}

// dueHandover reports whether we are a standby only until the master notices that we outrank it.
func dueHandover(config *sm.Config, s *sm.Snapshot) bool {
	priority := config.Priority
	return s.Role() == mad.SMStandby && !slices.ContainsFunc(s.Managers(), func(other mad.SMInfo) bool {
		return other.State != mad.SMNotActive && (other.Priority > priority || other.Priority == priority && other.GUID < s.Self())
	})
}

func summarize(s *sm.Snapshot, took time.Duration) summary {
	result := summary{
		State: "degraded", Master: s.Master(), Engine: s.Engine(), Seconds: took.Seconds(),
		Problems: texts(s.Problems()), Warnings: texts(s.Warnings()),
	}
	if s.Up() {
		result.State = "up"
	} else if !s.Configured() {
		result.State = "not-master"
	}
	if s.Fabric() == nil {
		return result
	}
	for port := range s.Fabric().EndPorts() {
		if port.Node.IsSwitch() {
			result.Switches++
		} else {
			result.Hosts++
		}
	}
	return result
}

func texts(problems []sm.Problem) []string {
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = problem.Error()
	}
	return lines
}
