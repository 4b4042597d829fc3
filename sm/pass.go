package sm

import (
	"context"
	"slices"
	"time"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// passStoreWait is how long a pass waits for a Store that is being opened, since that holds the LIDs and the policy.
const passStoreWait = time.Second

// pass is one turn of the master's loop.
type pass struct {
	*round
	term   *term
	work   *work
	config *settings
	rules  ports.Rules
	policy *policyState
	plan   *partition.Plan
	// keyWaits is set while the M_Key is not stored.
	keyWaits bool
	// unnarrowed is set if a host in the fabric may still hold a revoked P_Key.
	unnarrowed bool
	// keyProblems are those of the P_Keys, which a pass can be confined to.
	keyProblems []Problem
}

// pass observes, plans, writes what differs and publishes the result.
func (t *term) pass(ctx context.Context, w *work) {
	started := time.Now()
	p, err := t.runPass(ctx, w)
	switch {
	case ctx.Err() != nil:
		// What was written since the fabric was read is no longer known.
		w.walk, w.configure = true, true
		t.order(func(pending *work) { pending.add(w) })
	case err != nil:
		t.lose(ctx, err)
		t.last.problems, t.last.wasUp = nil, false
		for _, waiting := range w.waiters {
			waiting.done <- degraded([]Problem{{Err: err}})
		}
		w.waiters = nil
		t.tryAgain(w)
	case p != nil:
		t.meters.update(func(s *Stats) { s.Passes.add(time.Since(started)) })
		p.conclude()
	}
}

// runPass returns nil if there was nothing to do.
func (t *term) runPass(ctx context.Context, w *work) (*pass, error) {
	if !w.observes() && !w.configure && len(w.reregister) == 0 && t.settled && !t.last.keysFailed {
		p, err := t.newPass(t.newRound(ctx), w)
		if err == nil {
			p.problems, p.warnings = slices.Clone(t.last.others), t.last.warnings
			p.setKeys()
			err = p.publishSubnet()
		}
		return p, err
	}
	p, err := t.begin(ctx, w, w)
	if p == nil {
		return nil, err
	}
	// Each link is restarted once: the local one, and then the others.
	for bounced := p.address(); len(bounced) > 0; bounced = p.address() {
		again := work{configure: true}
		for _, port := range slices.Concat(bounced, p.failedPorts()) {
			again.suspect(port.Node.GUID())
		}
		if p, err = t.begin(ctx, w, &again); p == nil {
			return nil, err
		}
	}
	return p, p.configure()
}

// begin observes as seen says, for a pass that does w.
func (t *term) begin(ctx context.Context, w, seen *work) (*pass, error) {
	r := t.newRound(ctx)
	if due, err := t.observe(r, seen); !due {
		return nil, err
	}
	if t.dry == nil {
		t.keeper.awaitOpen(ctx, passStoreWait)
		r.client = t.newRound(ctx).client // the Store may have had more M_Keys
	}
	t.takeStoredLIDs(w)
	return t.newPass(r, w)
}

func (t *term) newPass(r *round, w *work) (*pass, error) {
	p := &pass{round: r, term: t, work: w, config: t.config.Load(), policy: t.policy.Load()}
	p.rules = p.config.rules()
	var err error
	p.plan, err = p.policy.policy.Plan(r.fabric, p.config.planOptions())
	return p, err
}

// configure follows the addresses. No cable carries traffic before its switches have
// their routes and its host its P_Keys, and no switch in use is given a route over a cable that is not Active.
func (p *pass) configure() error {
	p.readTables()
	previous := p.previousRoutes()
	if err := p.route(previous, nil); err != nil {
		return err
	}
	p.writeSwitchInfo()
	p.writeIdleSwitches()
	newTrunks := len(p.inactiveTrunks()) > 0
	if !newTrunks {
		p.writeRoutes() // a repair does not wait for the hosts' ports
	}
	p.setKeys()
	p.armLinks()
	p.setLanes()
	if newTrunks {
		if !p.unnarrowed { // a cable may bring back a part that missed a change of policy
			p.activate(isTrunk)
		}
		if failed := p.inactiveTrunks(); len(failed) > 0 {
			if err := p.route(previous, failed); err != nil {
				return err
			}
		}
		p.writeRoutes()
	}
	stale := p.recheckKeys()
	p.activate(func(port *topology.Port) bool { return !isTrunk(port) && !stale[port] })
	p.review()
	return p.publishSubnet()
}

// setKeys keeps the problems of the P_Keys apart from the rest.
func (p *pass) setKeys() {
	p.term.meters.begin("setting P_Keys")
	others := p.problems
	p.problems = nil
	p.applyKeys()
	p.reportOverflow()
	p.keyProblems, p.problems = p.problems, others
}
