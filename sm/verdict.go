package sm

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// loggedProblems is how many problems, and how many warnings, one pass logs.
const loggedProblems = 10

// verdict is how the last pass ended.
type verdict struct {
	problems []Problem
	others   []Problem // those that are not about P_Keys
	warnings []Problem
	wasUp    bool
	changed  bool // a cable has come or gone since
	// keysFailed is set if links or enforcement may be waiting for their P_Keys, so that a pass over the keys alone will not do.
	keysFailed bool
}

// conclude publishes the outcome, answers those who wait for it, and has what failed tried again.
func (p *pass) conclude() {
	t, before := p.term, p.term.last
	problems := slices.Concat(p.problems, p.keyProblems)
	sortProblems(problems)
	sortProblems(p.keyProblems)
	warnings := slices.Clone(p.warnings)
	sortProblems(warnings)
	t.last = verdict{problems: problems, others: p.problems, warnings: warnings, wasUp: len(problems) == 0}
	t.last.keysFailed = slices.ContainsFunc(p.keyProblems, func(problem Problem) bool { return p.isRetried(problem) || errors.Is(problem, ErrCapacity) })
	t.settled = true
	t.tellManagers(p.ctx, false)
	if p.work.audit {
		t.unaudited = nil
		for _, node := range p.fabric.Nodes() {
			t.unaudited = append(t.unaudited, node.GUID())
		}
	}

	// The log is complete before a Snapshot lets a program exit.
	t.logNew(warnings, before.warnings)
	worse := t.logNew(problems, before.problems)
	published := t.publishWhile(p.ctx, func(s *Snapshot) {
		s.outcome = outcome{
			fabric: p.fabric, tables: t.routes.tables, engine: t.routes.engine,
			configured: true, problems: problems, warnings: warnings,
		}
		switch {
		case len(problems) == 0 && (!before.wasUp || before.changed):
			t.record(s, slog.LevelInfo, EventUp, portName{}, "SUBNET UP")
		case worse:
			t.record(s, slog.LevelWarn, EventDegraded, portName{}, fmt.Sprintf("subnet degraded, problems: %d", len(problems)))
		}
	})
	if !published {
		t.last.wasUp = false
		t.order(func(pending *work) { pending.add(&work{configure: true, waiters: p.work.waiters}) })
		return
	}
	p.answerWaiters(problems)
}

func (p *pass) isRetried(problem Problem) bool { return p.failed[problem.Port] }

// answerWaiters gives what failed a few more passes, before a caller is told of it.
func (p *pass) answerWaiters(problems []Problem) {
	var again work
	for _, port := range p.failedPorts() {
		again.suspect(port.Node.GUID())
		if port.Peer != nil && port.Info.State == mad.PortArmed {
			again.suspect(port.Peer.Node.GUID()) // a port cannot become Active if the far end is back in Init
		}
	}
	for _, waiting := range p.work.waiters {
		shown := problems
		if waiting.keysOnly {
			shown = p.keyProblems
		}
		if waiting.passes++; waiting.passes <= patience && slices.ContainsFunc(shown, p.isRetried) {
			again.waiters = append(again.waiters, waiting)
		} else {
			waiting.done <- degraded(shown)
		}
	}
	switch t := p.term; {
	case len(again.suspects) > 0:
		t.tryAgain(&again)
	case len(problems) == 0 && len(t.retry.waiters) == 0 && !t.retry.walk && !t.retry.rebalance && len(t.retry.reregister) == 0:
		t.retry, t.retryAt, t.backoff = work{}, time.Time{}, backoff{}
	}
}

// logNew logs the first few of the problems that were not there before, and reports whether there are any.
func (t *term) logNew(problems, before []Problem) bool {
	known := make(map[string]bool, len(before))
	for _, problem := range before {
		known[problem.Error()] = true
	}
	count := 0
	for _, problem := range problems {
		if text := problem.Error(); !known[text] {
			if count++; count <= loggedProblems {
				t.log.Warn(text)
			}
		}
	}
	if count > loggedProblems {
		t.log.Warn(fmt.Sprintf("and %d more", count-loggedProblems))
	}
	return count > 0
}
