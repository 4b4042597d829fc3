package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Upkeep wires the parts of a term that look after an ageing fabric: its drains, and the health of its links.
// The exported methods are for any goroutine.
type Upkeep struct {
	core    *Core
	ctx     context.Context
	router  *router
	verdict *verdict
	// request is [Term.request].
	request func(context.Context, func(*waiter)) ([]status.Problem, error)

	drainer  *drainer
	disabler *disabler
	census   *census
	health   *linkHealth
	store    *upkeepStore
}

func newUpkeep(t *Term) *Upkeep {
	c := t.core
	d := &drainer{core: c, set: t.router.drains, reroute: t.router.followDrains}
	return &Upkeep{
		core: c, ctx: t.ctx, router: t.router, verdict: t.verdict, request: t.request, drainer: d,
		disabler: &disabler{core: c, drainer: d, verdict: t.verdict, wishes: map[status.Place]desired.Physical{}},
		store:    &upkeepStore{core: c, ledger: t.ledger, drainer: d, router: t.router},
		census: &census{
			core: c, drainer: d, verdict: t.verdict,
			rates: map[*topology.Port]cableRate{}, gone: map[mad.GUID]goneSwitch{}, flapping: map[status.Place]time.Time{},
		},
		health: &linkHealth{core: c, ctx: t.ctx, drainer: d, verdict: t.verdict, reconfigured: loop.NewSignal(), clear: map[drains.Key]int{}},
	}
}

func (u *Upkeep) advance() {
	u.drainer.expire()
	u.disabler.advance()
	u.store.advance()
	u.census.expire()
	u.health.busy.Store(u.router.computing || !u.core.dispatcher.Idle(dispatch.BringUp))
}

func (u *Upkeep) reconfigure() {
	u.drainer.reconfigure()
	u.health.reconfigure()
}

func (u *Upkeep) link(port, peer *topology.Port, change observe.LinkChange) {
	switch {
	case change == observe.LinkCame:
		u.disabler.noteCable(port, peer)
		u.disabler.noteCable(peer, port)
	case change != observe.LinkWent || !u.verdict.configured:
	case ports.IsTrunk(port):
		u.drainer.noteLoss(port, peer)
	default:
		u.census.noteLoss(port, peer)
	}
}

// report adds the warnings that go with routes which are being served, so that their fabric no longer changes.
func (u *Upkeep) report(report *status.Report, routes *desired.Routes) {
	u.census.compareRates()
	if !routes.Provisional {
		u.census.lookOver(routes.Tables.Fabric())
		u.health.fabric.Store(routes.Tables.Fabric())
		u.drainer.report(report, routes)
	}
	u.census.report(report)
	u.health.report(report)
}

// ask runs do on the loop, and waits for it.
func (u *Upkeep) ask(ctx context.Context, do func()) error {
	done := make(chan struct{})
	post(u.ctx, u.core, func() {
		defer close(done)
		if ctx.Err() == nil {
			do()
		}
	})
	select {
	case <-done:
		return context.Cause(ctx)
	case <-u.ctx.Done():
		return election.ErrNotMaster
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// change makes an edit, and waits until the fabric has followed and the edit is stored. It returns
// problems only if remains, which runs on the loop like edit, then tells of something that has not happened.
func (u *Upkeep) change(ctx context.Context, edit, remains func() error) ([]status.Problem, error) {
	var refusal, remainder error
	var saving *ledger.Saving
	err := u.ask(ctx, func() {
		u.drainer.actor = status.Actor(ctx)
		refusal = edit()
		u.drainer.actor = ""
		if refusal == nil {
			saving = u.store.saveNow()
		}
	})
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, refusal
	}
	// A link is taken down only after a first verdict, when the routes have left it.
	var problems []status.Problem
	for range 2 {
		if problems, err = u.request(ctx, func(*waiter) {}); err != nil {
			return nil, err
		}
		if err := u.ask(ctx, func() { remainder = remains() }); err != nil {
			return nil, err
		}
		if remainder == nil {
			return nil, u.awaitSaved(ctx, saving)
		}
	}
	return append([]status.Problem{{Err: remainder}}, problems...), u.awaitSaved(ctx, saving)
}

// awaitSaved returns once the Store and the standbys hold a change, and this manager is known to be master still.
func (u *Upkeep) awaitSaved(ctx context.Context, saving *ledger.Saving) error {
	if saving == nil {
		return fmt.Errorf("%w: it has not been read yet", status.ErrStoreUnavailable)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(u.ctx, func() { cancel(election.ErrNotMaster) })()
	unstored := saving.Stored.Wait(ctx)
	err := cmp.Or(saving.Copied.Wait(ctx), u.core.Election.Lease().Wait(ctx))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case unstored != nil:
		return fmt.Errorf("%w: %w", status.ErrStoreUnavailable, unstored)
	}
	return err
}

// Drain moves the traffic off a switch, which is named by its port 0, or off a cable. There are problems only if some remains.
func (u *Upkeep) Drain(ctx context.Context, target status.Place, reason string, lasts time.Duration) ([]status.Problem, error) {
	var key drains.Key
	return u.change(ctx, func() (err error) {
		key, err = u.drainer.request(target, reason, lasts)
		return err
	}, func() error {
		all := u.drainer.list(!u.verdict.open)
		switch i := slices.IndexFunc(all, func(s DrainStatus) bool { return s.Key == key }); {
		case i < 0:
			return errors.New("the drain has ended meanwhile")
		case all[i].Progress == Drained:
			return nil
		case all[i].Obstacle != nil:
			return fmt.Errorf("the traffic has not all moved off: %w", all[i].Obstacle)
		}
		return errors.New("the traffic has not all moved off")
	})
}

// Undrain ends all drains of a switch or a cable, and waits until the routes have followed.
func (u *Upkeep) Undrain(ctx context.Context, target status.Place) error {
	_, err := u.change(ctx, func() error { return u.drainer.undo(target) }, func() error { return nil })
	return err
}

// Drains returns all drains, oldest first.
func (u *Upkeep) Drains(ctx context.Context) ([]DrainStatus, error) {
	var all []DrainStatus
	if err := u.ask(ctx, func() { all = u.drainer.list(!u.verdict.open) }); err != nil {
		return nil, err
	}
	return all, nil
}

// Disable keeps a port disabled. There are problems only if its link has not been seen to go down.
func (u *Upkeep) Disable(ctx context.Context, port status.Place, reason string) ([]status.Problem, error) {
	var key drains.Key
	return u.change(ctx, func() (err error) {
		key, err = u.disabler.disable(port, reason)
		return err
	}, func() error {
		if slices.ContainsFunc(u.disabler.list(), func(d DisabledPort) bool { return d.Key == key && d.Down }) {
			return nil
		}
		return errors.New("the port is not disabled yet")
	})
}

// Enable ends the disabling of a port. There are problems only if it is still disabled.
func (u *Upkeep) Enable(ctx context.Context, port status.Place) ([]status.Problem, error) {
	var ends []status.Place
	return u.change(ctx, func() (err error) {
		ends, err = u.disabler.enable(port)
		return err
	}, func() error {
		if slices.ContainsFunc(ends, u.disabler.isSeenDisabled) {
			return errors.New("the port is not enabled yet")
		}
		return nil
	})
}

// Disabled returns the ports that are kept disabled, oldest first.
func (u *Upkeep) Disabled(ctx context.Context) ([]DisabledPort, error) {
	var all []DisabledPort
	if err := u.ask(ctx, func() { all = u.disabler.list() }); err != nil {
		return nil, err
	}
	return all, nil
}

// Drift returns the latest measurement, or nil.
func (u *Upkeep) Drift() *Drift { return u.router.settling.drift.Load() }

// Links returns the latest round of verdicts, or nil.
func (u *Upkeep) Links() *linkwatch.Round { return u.health.latest.Load() }
