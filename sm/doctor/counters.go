package doctor

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
)

// linkErrors are the counters that only a bad link raises. The other error counters also rise on a sound one.
var linkErrors = map[counters.Counter]bool{
	counters.SymbolErrors: true, counters.LinkErrorRecoveries: true, counters.LinkDowned: true,
	counters.RcvErrors: true, counters.LocalLinkIntegrityErrors: true, counters.ExcessiveBufferOverruns: true,
}

// checkCounters runs last, so that drops which the examination itself caused are not counted.
func checkCounters(ctx context.Context, e *examination) error {
	client, links := counters.NewClient(e.client.Conn()), health.NewClient(e.client)
	before, err := client.Scan(ctx, e.fabric)
	if err != nil {
		return err
	}
	if err := before.Err(); errors.Is(err, counters.ErrLimitedMember) {
		e.note(NoCounters, nil, "%v", err)
	}
	linksBefore, err := links.Scan(ctx, e.fabric)
	if err != nil {
		return err
	}
	select {
	case <-time.After(e.options.Interval):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	linksAfter, err := links.Scan(ctx, e.fabric)
	if err != nil {
		return err
	}
	after, err := client.Scan(ctx, e.fabric)
	if err != nil {
		return err
	}
	unread := map[*topology.Port]bool{}
	for _, change := range after.Since(before) {
		if err := change.Err(); err == nil {
			checkChange(e, change)
		} else if end := change.Port().EndPort(); !unread[end] && !errors.Is(err, counters.ErrLimitedMember) {
			unread[end] = true
			e.note(NoCounters, change.Port(), "%v", err)
		}
	}
	checkHealth(e, linksBefore, linksAfter)
	return nil
}

func checkChange(e *examination, change counters.Change) {
	for counter := range counters.All() {
		if !counter.IsError() {
			continue
		}
		check := RisingDrops
		if linkErrors[counter] {
			check = RisingErrors
		}
		if increase, quality := change.Increase(counter); increase > 0 {
			e.note(check, change.Port(), "%v rose by %d in %v", counter, increase, change.Interval().Round(time.Millisecond))
		} else if quality == counters.Saturated {
			e.note(StuckCounter, change.Port(), "%v", counter)
		}
	}
}
