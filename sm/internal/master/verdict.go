package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// loggedProblems is how many new problems, and how many new warnings, one verdict logs.
	loggedProblems = 10
	// verdictDelay is how long work may go on before the problems so far are shown.
	verdictDelay = 5 * time.Second
)

// verdict publishes how the subnet is, and answers the callers that wait for that.
type verdict struct {
	core *Core
	ctx  context.Context
	// rehearsed, if set, takes the first outcome in the place of the audience.
	rehearsed func(Outcome, error)

	// open is set from a change until the next verdict.
	open              bool
	openedAt, shownAt time.Time
	configured        bool
	// recabled is set if a cable has come or gone since the last verdict.
	recabled bool
	wasUp    bool
	last     status.Report
	routes   *desired.Routes
	failure  string // what fail has shown last
	waiters  []*waiter
}

// waiter is a caller that waits for its change.
type waiter struct {
	ctx  context.Context
	done chan []status.Problem
	// sweep waits for the end of a full sweep as well.
	sweep bool
	// keysOnly waits for nothing but some partitions, under the policy with a serial number or a later one.
	keysOnly   bool
	partitions pkey.Partitions
	serial     uint64
}

func (v *verdict) reopen() {
	if !v.open {
		v.open, v.openedAt, v.shownAt = true, v.core.loop.Now(), v.core.loop.Now()
	}
}

func (v *verdict) await(w *waiter) {
	v.waiters = append(v.waiters, w)
	if !w.keysOnly {
		v.reopen()
	}
}

func (v *verdict) awaitsSweep() bool {
	return slices.ContainsFunc(v.waiters, func(w *waiter) bool { return w.sweep })
}

// answer ends the wait of those for whom decide has an answer.
func (v *verdict) answer(decide func(*waiter) (problems []status.Problem, final bool)) {
	v.waiters = slices.DeleteFunc(v.waiters, func(w *waiter) bool {
		problems, final := decide(w)
		if final {
			w.done <- problems
		}
		return final || w.ctx.Err() != nil
	})
}

// answerKeys answers the callers whose partitions the ports hold, or have failed to. serial is that of the keys in force.
func (v *verdict) answerKeys(serial uint64, published *topology.Fabric, server *saserver.Server) {
	c := v.core
	keys := c.all.State().Keys
	v.answer(func(w *waiter) ([]status.Problem, bool) {
		if !w.keysOnly || w.serial > serial || keys.Policy.Undecided {
			return nil, false
		}
		problems, final := c.kinds.Keys.Outcome(w.partitions)
		report := c.translate(status.Report{Problems: problems}, published)
		if final {
			report.Problems = append(report.Problems, aliasMembers(server, keys, published, w.partitions)...)
		}
		if keys.Policy.Problem != nil {
			report.Fail(nil, keys.Policy.Problem)
		}
		report.Sort()
		return report.Problems, final
	})
}

// aliasMembers names the members of some partitions, or of all, that are alias GUIDs whose ports lack the key.
func aliasMembers(server *saserver.Server, keys *desired.Keys, published *topology.Fabric, concerned pkey.Partitions) (problems []status.Problem) {
	var index *topology.Index
	for _, member := range server.AliasMembers(keys.Plan) {
		if concerned != nil && !concerned[member.Key.Base()] {
			continue
		}
		if index == nil {
			index = published.Index()
		}
		problems = append(problems, status.Problem{Port: index.ByGUID(member.Port), Err: member})
	}
	return problems
}

// fail shows that nothing can be done, and tells all callers.
func (v *verdict) fail(err error) {
	if v.rehearsed != nil {
		v.rehearsed(Outcome{}, err)
	}
	if v.open || v.failure != err.Error() {
		v.core.Audience.CannotRead(v.ctx, err)
	}
	v.open, v.wasUp, v.failure, v.last, v.routes = false, false, err.Error(), status.Report{}, nil
	v.answer(func(*waiter) ([]status.Problem, bool) { return []status.Problem{{Err: err}}, true })
}

// conclude publishes the outcome of all work so far. swept says that no full sweep is due or under way.
func (v *verdict) conclude(routes *desired.Routes, report status.Report, swept bool) {
	if v.open && (routes != v.routes || len(v.waiters) > 0) {
		v.core.Meters.Convergence.Add(v.core.loop.Now().Sub(v.openedAt))
	}
	v.open, v.configured = false, true
	v.publish(routes, report)
	v.recabled = false
	v.answer(func(w *waiter) ([]status.Problem, bool) { return report.Problems, !w.keysOnly && (!w.sweep || swept) })
}

func (v *verdict) isOverdue() bool {
	return v.open && v.configured && v.core.loop.Reached(v.shownAt.Add(verdictDelay))
}

// interim shows the problems of a subnet on which the work does not end.
func (v *verdict) interim(routes *desired.Routes, report status.Report) {
	v.shownAt = v.core.loop.Now()
	if len(report.Problems) > 0 {
		v.publish(routes, report)
	}
}

func (v *verdict) publish(routes *desired.Routes, report status.Report) {
	outcome := Outcome{Fabric: routes.Tables.Fabric(), Tables: routes.Tables, Engine: routes.Engine, Configured: true, Report: report}
	if v.rehearsed != nil {
		v.rehearsed(outcome, nil)
		return
	}
	v.logNew(report.Warnings, v.last.Warnings)
	worse, up := v.logNew(report.Problems, v.last.Problems), len(report.Problems) == 0
	var events []status.Event
	switch {
	case up && !v.wasUp:
		events = append(events, status.Event{Kind: status.EventUp, Message: "SUBNET UP"})
	case up && v.recabled:
		events = append(events, status.Event{Kind: status.EventUp, Message: "SUBNET UP", Reach: status.WatchersOnly})
	case worse:
		events = append(events, status.Event{Level: slog.LevelWarn, Kind: status.EventDegraded, Message: fmt.Sprintf("subnet degraded, problems: %d", len(report.Problems))})
	}
	v.wasUp, v.last, v.routes, v.failure = up, report, routes, ""
	v.core.Audience.Publish(v.ctx, outcome, events...)
}

// logNew logs the first few of the problems that were not there before, and reports whether there are any.
// A port that goes on failing is not news, whichever SMP it has failed last.
func (v *verdict) logNew(problems, before []status.Problem) bool {
	known := make(map[string]bool, len(before))
	for _, problem := range before {
		known[gist(problem)] = true
	}
	count := 0
	for _, problem := range problems {
		if known[gist(problem)] {
			continue
		}
		count++
		if count <= loggedProblems {
			v.core.Log.Warn(problem.String())
		}
	}
	if count > loggedProblems {
		v.core.Log.Warn(fmt.Sprintf("and %d more", count-loggedProblems))
	}
	return count > 0
}

func gist(problem status.Problem) string {
	if errors.Is(problem.Err, umad.ErrTimeout) {
		problem.Err = umad.ErrTimeout
	}
	return problem.String()
}
