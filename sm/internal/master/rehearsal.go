package master

import (
	"context"
	"errors"
	"slices"

	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

// Rehearse runs a term until its first verdict, for a Core that has a Rewrite. The notes tell which settings of the running fabric it keeps or changes.
// Before it ends, inspect gets the term's policy and what the ports in use held when it began.
func Rehearse(ctx context.Context, c *Core, inspect func(*authority.Authority, []policy.Holding)) (outcome Outcome, notes []string, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	done := errors.New("done")
	c.broadcasts.read(ctx, c.Conn) // The master may run on this very port.
	t := c.newTerm(ctx, 0)
	defer t.admin.server.Close()
	t.verdict.rehearsed = func(o Outcome, err error) {
		outcome = o
		if err == nil {
			err = done
			inspect(t.ledger.Policy, t.planner.judged)
		}
		stop(err)
	}
	t.run()
	if cause := context.Cause(ctx); !errors.Is(cause, done) {
		return Outcome{}, nil, cause
	}
	return outcome, slices.Concat(t.planner.notes, t.admin.server.Notes(), outcome.Report.Notes), nil
}
