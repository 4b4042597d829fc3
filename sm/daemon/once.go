package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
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

func (d *Daemon) once(ctx context.Context) error {
	started := time.Now()
	s, err := d.manager.Await(ctx, d.settled)
	if err == nil && d.dueHandover(s) {
		wait, cancel := context.WithTimeout(ctx, handoverWait)
		defer cancel()
		s, _ = d.manager.Await(wait, (*sm.Snapshot).Configured) // if not, s says what we are instead
	}
	if err == nil && s.Configured() {
		err = d.seeToKeys(ctx)
		s = d.manager.Snapshot()
	}
	if err == nil && s.Configured() && d.flags.accept != "" {
		if err := d.acceptRemedy(ctx); err != nil {
			return err
		}
		_ = d.manager.Sweep(ctx) // the snapshot holds the outcome
		s, err = d.manager.Await(ctx, d.settled)
	}
	for sweeps := 0; err == nil && s.Configured() && !s.Up() && sweeps < onceSweeps; sweeps++ {
		_ = d.manager.Sweep(ctx) // the snapshot holds the outcome
		s, err = d.manager.Await(ctx, d.settled)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	d.progress.set("")
	if !d.flags.verbose {
		d.logLevel.Set(slog.LevelError) // that the subnet is left without a master is what was asked for
	}
	result := summarize(s, time.Since(started))
	switch {
	case !s.Configured():
		err = fmt.Errorf("nothing was configured: this manager is %s%w", describe(s), exitStatus(ExitNotMaster))
	case !s.Up():
		err = exitStatus(ExitDegraded)
	}
	if d.flags.json {
		return errors.Join(d.printJSON(result), err)
	}
	if s.Configured() {
		fmt.Fprintf(d.stdout, "subnet %s in %.2f s: switches %d, host ports %d, routed by %s\n",
			result.State, result.Seconds, result.Switches, result.Hosts, cmp.Or(result.Engine, "no engine"))
		d.list("problem", result.Problems)
		d.list("warning", result.Warnings)
	}
	return err
}

// dueHandover reports whether we are a standby only until the master notices that we outrank it.
func (d *Daemon) dueHandover(s *sm.Snapshot) bool {
	priority := d.started.Config.Priority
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

// list prints the first lines of what may be a line for each port.
func (d *Daemon) list(kind string, lines []string) {
	const shown = 20
	for i, line := range lines {
		if i == shown && !d.flags.verbose {
			fmt.Fprintf(d.stdout, "and %s; -v shows all\n", textfile.Count(len(lines)-shown, "more "+kind))
			return
		}
		fmt.Fprintf(d.stdout, "%s: %s\n", kind, textfile.Printable(line))
	}
}
