package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Term is one period as master. It implements [role.Term], and wires the parts that make the master's decisions.
type Term struct {
	core   *Core
	ctx    context.Context
	ledger *ledger.Ledger

	entry   *entry
	rivals  *rivalWatch
	planner *planner
	router  *router
	admin   *administration
	sweeps  *sweeps
	traps   *traps
	verdict *verdict
	upkeep  *Upkeep
	links   *linkNews

	protection *protection
	intrusions *intrusions

	// distrusted stops all SMPs until the loop has dropped what it knew.
	distrusted atomic.Bool
	// storeNews is set when the ledger may have something new.
	storeNews atomic.Bool
	// admissionNews is set when the other managers may have other rights.
	admissionNews atomic.Bool
	// newManagers asks for the election to be told of the managers again before anything is written.
	newManagers bool
	// rechecked is set once a term that began on a fresh fabric has walked it again for the sake of another manager.
	rechecked bool
	managers  map[*topology.Port]bool
}

// NewTerm implements [role.Worker].
func (c *Core) NewTerm(ctx context.Context, predecessor mad.GUID) role.Term {
	return c.newTerm(ctx, predecessor)
}

func (c *Core) newTerm(ctx context.Context, predecessor mad.GUID) *Term {
	t := &Term{core: c, ctx: ctx, managers: map[*topology.Port]bool{}}
	t.admin = newAdministration(ctx, c, func() mad.ServiceRecord { return role.IdentityRecord(c.Self, t.admin.prefix()) })
	t.ledger = ledger.New(ctx, c.Archive, ledger.Term{
		Conn: c.Conn, Server: t.admin.server, Routes: c.Election.Routes, AwaitLease: c.Election.Lease().Wait, Rehearsal: c.Rewrite != nil,
		Enroll: c.Election.Enroll, Called: c.Election.Admission().Called,
		Notify: func() {
			t.storeNews.Store(true)
			c.loop.Wake()
		},
	})
	t.router = newRouter(ctx, c)
	t.planner = &planner{core: c, ctx: ctx, ledger: t.ledger, router: t.router}
	t.rivals = newRivalWatch(c)
	t.entry = &entry{core: c, ctx: ctx, ledger: t.ledger}
	t.entry.succession.Predecessor = predecessor
	t.sweeps = &sweeps{core: c, ctx: ctx}
	t.verdict = &verdict{core: c, ctx: ctx}
	t.upkeep = newUpkeep(t)
	t.links = newLinkNews(c, t.verdict)
	locks := &lockWatch{core: c, locked: map[*topology.Port]bool{}}
	t.protection = &protection{core: c, ctx: ctx, ledger: t.ledger, entry: t.entry, verdict: t.verdict, locks: locks}
	t.intrusions = &intrusions{core: c}
	t.traps = &traps{core: c, intrusions: t.intrusions, drainer: t.upkeep.drainer, server: t.admin.server}
	return t
}

// Run implements [role.Term].
func (t *Term) Run() {
	c := t.core
	if last := c.lastTerm; last != nil {
		last.admin.awaitRetired()
	}
	c.lastTerm = t
	c.Tasks.Go(t.admin.run)
	c.Tasks.Go(t.upkeep.health.watch)
	t.run()
}

func (t *Term) run() {
	c := t.core
	if err := c.findLocal(t.ctx); err != nil {
		t.cutOff(err, true)
		return
	}
	lease := c.Election.Lease()
	// The election ends the term, or calls Distrust, before it renews a lease that has lapsed. So those are looked at last.
	c.begin(func() bool {
		return (c.Rewrite != nil || lease.Held()) && t.ctx.Err() == nil && !t.distrusted.Load() && !t.rivals.found
	}, always)
	c.term = t
	defer func() { c.term = nil }()
	defer c.Election.Admission().SetLifted(false)
	t.entry.begin()
	t.post(t.upkeep.store.load)
	c.run(t.ctx, t.advance, t.stage)
}

func always(*topology.Node) bool { return true }

// post has do run on the loop, unless the term has ended by then.
func (t *Term) post(do func()) { post(t.ctx, t.core, do) }

func post(ctx context.Context, c *Core, do func()) {
	c.loop.Post(func() {
		if ctx.Err() == nil {
			do()
		}
	})
}

// advance makes the decisions of one turn, each from what those before it have left.
func (t *Term) advance() {
	if t.distrusted.Swap(false) {
		t.distrust()
	}
	t.traps.drain()
	t.takeStoreNews()
	t.enter()
	t.protect()
	t.planner.admit()
	t.meetRivals()
	if t.newManagers && t.entry.step == running {
		t.tellManagers()
	}
	if t.isCutOff() {
		return
	}
	t.planner.advance(t.entry.succession.Predecessor)
	t.router.advance(t.planner.isAddressed())
	t.serve()
	t.judge()
	t.admin.pullRegistrations()
	if t.admin.takeShortage() {
		t.verdict.reopen()
		t.core.loop.Wake()
	}
	if t.verdict.configured {
		t.sweeps.advance()
	}
	t.upkeep.advance()
	t.links.advance()
}

func (t *Term) takeStoreNews() {
	if !t.storeNews.Swap(false) {
		return
	}
	c, news := t.core, t.ledger.TakeNews()
	if news.Opened {
		t.planner.remember(news.LIDs)
		t.upkeep.store.load()
		c.dispatcher.RetryAll() // the Store may have had more M_Keys
	}
	t.admin.reregister = append(t.admin.reregister, news.Reregister...)
	t.protection.due.Store(true)
}

func (t *Term) protect() {
	if t.admissionNews.Swap(false) {
		t.protection.due.Store(true)
		t.newManagers = true
	}
	t.newManagers = t.protection.advance() || t.newManagers
}

// enter takes the steps with which a term begins, and begins again after a distrust.
func (t *Term) enter() {
	c := t.core
	for t.entry.step != running && t.ctx.Err() == nil {
		t.protect()
		reached, err := t.entry.advance(t.router.interim() != nil && t.admin.served != nil, t.protection.isSettled())
		switch {
		case err != nil:
			t.cutOff(err, true)
			return
		case !reached:
			return
		}
		switch t.entry.step {
		case claiming:
			t.rivals.begin(t.entry.succession.PredecessorLID)
			t.router.startFrom(c.seen)
			t.admin.server.Inherit(t.entry.trees)
		case serving:
			t.planner.previewing = true
		case opening:
			t.rivals.begin(t.entry.succession.PredecessorLID)
			t.rivals.lookAtAll()
			t.meetRivals()
			t.tellManagers()
		case running:
			t.planner.start()
			t.admin.start(!t.verdict.configured || t.rivals.takeMet())
			t.verdict.reopen()
			carriedOver := t.ledger.CarriedOver
			if t.verdict.configured {
				carriedOver = nil
			}
			c.all.Want(func(s *desired.State) { s.CarriedOver = carriedOver })
		default:
		}
	}
}

func (t *Term) tellManagers() {
	t.newManagers = false
	clear(t.managers)
	var peers []mad.GUID
	for _, end := range t.core.managers() {
		t.managers[end] = true
		if t.protection.mayCall(end.GUID) {
			peers = append(peers, end.GUID)
		}
	}
	// Another manager that explored the fresh fabric at the same time may have cleared a flag before this one saw it.
	if t.entry.unmanaged && len(t.managers) > 0 && !t.rechecked {
		t.rechecked = true
		t.sweeps.recheck()
	}
	t.core.tellManagers(t.ctx)
	t.ledger.SetPeers(peers)
}

// meetRivals acts on a switch that names another master. What that has written is not known, and its policy may be later.
func (t *Term) meetRivals() {
	if !t.rivals.found {
		return
	}
	t.rivals.found = false
	t.ledger.Disturb(t.rivals.takeMasters())
	if t.entry.step != opening {
		t.distrust()
	}
}

// distrust drops all that is known, and has it read again before anything is written.
func (t *Term) distrust() {
	if t.entry.step == checking {
		return
	}
	t.planner.stop()
	t.router.stop()
	t.admin.stop()
	t.sweeps.stop()
	t.rivals.stop()
	t.verdict.reopen()
	t.entry.survey()
}

// isCutOff reports whether the manager can see nothing beyond its own port, and acts on that once it is certain.
func (t *Term) isCutOff() bool {
	c := t.core
	if t.entry.step == checking {
		return true
	}
	err := c.observer.Reach()
	if err == nil {
		return false
	}
	linkDown := errors.Is(err, observe.ErrLinkDown)
	if linkDown || c.observer.Idle(dispatch.BringUp) && !c.dispatcher.Retrying() {
		t.cutOff(err, linkDown)
		t.sweeps.advance()
	}
	return true
}

func (t *Term) cutOff(err error, giveUp bool) {
	if giveUp {
		t.core.Election.PortDown(t.ctx)
	}
	t.verdict.fail(err)
}

// serve gives subnet administration the subnet, when the router has one that it lacks.
func (t *Term) serve() {
	c, keys := t.core, t.planner.keys
	if keys == nil {
		return
	}
	routes := t.router.servable(t.admin.routes)
	if routes == nil || !t.admin.isDue(routes, keys) {
		return
	}
	if !routes.Provisional {
		t.saveCoverage()
	}
	t.admin.publish(routes, keys)
	t.verdict.reopen()
	if t.entry.step == serving {
		c.loop.Wake()
	}
}

func (t *Term) saveCoverage() {
	var covered ledger.Coverage
	for end := range t.core.observer.Ends() {
		if t.core.kinds.Ports.Registered(end) {
			covered = covered.With(end.LID())
		}
	}
	t.ledger.SaveCoverage(covered)
}

// judge answers the callers whose change is held, and publishes a verdict when all work has ended.
func (t *Term) judge() {
	c, v := t.core, t.verdict
	if t.entry.step != running {
		return
	}
	routes := t.admin.routes
	if t.planner.isCurrent() && routes != nil {
		v.answerKeys(t.planner.serial, routes.Tables.Fabric(), t.admin.server)
	}
	if t.router.failure != nil && t.router.isSettled() {
		v.fail(t.router.failure)
		return
	}
	if !t.router.isSettled() || !t.planner.isSettled() {
		v.reopen()
	}
	if !v.open && !v.awaitsSweep() {
		return
	}
	settled := t.protection.isSettled() && t.planner.isSettled() && t.router.isSettled() && t.admin.isSettled(t.router.routes) &&
		c.observer.Idle(dispatch.BringUp) && c.all.Idle() && !c.dispatcher.Retrying()
	switch {
	case settled && (v.open || t.sweeps.isIdle()):
		t.conclude()
	case !settled && routes != nil && v.isOverdue():
		v.interim(routes, t.report(routes))
	}
}

func (t *Term) conclude() {
	c, routes := t.core, t.admin.routes
	if t.verdict.recabled || !t.verdict.configured {
		t.tellManagers()
	}
	if c.observer.TakeUnexplained() && t.verdict.configured {
		t.sweeps.suspectRival()
	}
	if c.all.State().CarriedOver != nil {
		c.all.Want(func(s *desired.State) { s.CarriedOver = nil })
	}
	t.saveCoverage()
	t.planner.settle()
	t.links.tell()
	t.verdict.conclude(routes, t.report(routes), t.sweeps.isIdle())
}

var errUnreadNeighbour = errors.New("the node at the far end cannot be read")

// report gathers the problems and the warnings, at the ports of the routes' fabric.
func (t *Term) report(routes *desired.Routes) status.Report {
	c := t.core
	report := c.troubles()
	c.all.Report(&report)
	t.protection.report(&report)
	t.admin.report(&report)
	t.upkeep.report(&report, routes)
	// A link that is not Active needs naming only if it has no known cause.
	if len(report.Problems)+len(routes.Report.Problems) == 0 {
		for _, port := range c.observer.Unfinished() {
			if c.observer.Blind(port) {
				report.Fail(port, errUnreadNeighbour)
			} else {
				report.Fail(port, fmt.Errorf("the port is %v", port.Info.State))
			}
		}
	}
	report = c.translate(report, routes.Tables.Fabric())
	report.Add(routes.Report)
	// Any host can register an alias, so one must not keep the subnet from being up.
	report.Warnings = append(report.Warnings, aliasMembers(t.admin.server, t.admin.keys, routes.Tables.Fabric(), nil)...)
	report.Sort()
	return report
}

func (t *Term) stage() string {
	c := t.core
	switch {
	case t.entry.step < surveying:
		return "taking over"
	case !c.observer.Idle(dispatch.BringUp):
		return "discovering"
	case !c.kinds.Routes.Idle():
		return "writing routes"
	case !c.kinds.Keys.Idle():
		return "setting P_Keys"
	case !c.kinds.Ports.Idle():
		return "bringing ports up"
	case !c.kinds.Multicast.Idle():
		return "writing multicast routes"
	case !c.dispatcher.Idle(dispatch.BringUp):
		return "configuring"
	}
	return cmp.Or(c.Meters.Engine.Stage(), when(!c.dispatcher.Idle(dispatch.Audit), "checking tables"))
}

// changed follows what the observer learns of a port.
func (t *Term) changed(port *topology.Port) {
	c := t.core
	t.verdict.reopen()
	t.router.changed(port)
	t.upkeep.census.changed(port)
	if !ports.IsEnd(port) || !c.observer.Present(port) {
		return
	}
	t.rivals.lookAt(port)
	t.planner.changed(port)
	if t.protection.locks.changed(port, t.verdict.configured) {
		t.protection.due.Store(true)
	}
	if port != c.observer.Local() && port.Info.CapabilityMask.Has(mad.CapIsSM) != t.managers[port] {
		t.newManagers = true
	}
}

// link announces a cable that has come or gone.
func (t *Term) link(port, peer *topology.Port, change observe.LinkChange) {
	t.router.link(port, peer, change)
	t.upkeep.link(port, peer, change)
	t.verdict.recabled = true
	t.links.add(port, peer, change == observe.LinkCame)
}

// Server returns the term's subnet administration.
func (t *Term) Server() *saserver.Server { return t.admin.server }

// Ledger returns the term's stored state.
func (t *Term) Ledger() *ledger.Ledger { return t.ledger }

// Upkeep returns the term's drains and link health.
func (t *Term) Upkeep() *Upkeep { return t.upkeep }

// Distrust implements [role.Term].
func (t *Term) Distrust(reason election.Reason) {
	t.core.Log.Info("checking the whole subnet again", "reason", reason)
	if reason != election.ReasonHandoverDoubt {
		t.rivals.seenByElection.Store(true)
		t.ledger.Doubt()
	}
	t.ledger.Reopen()
	t.distrusted.Store(true)
	t.core.loop.Wake()
}

// Recheck implements [role.Term].
func (t *Term) Recheck() { t.post(t.sweeps.recheck) }

// Expects implements [role.Term].
func (t *Term) Expects(master mad.LID) bool { return uint32(master) == t.rivals.nearest.Load() }

// Trap implements [role.Term].
func (t *Term) Trap(notice mad.Notice, from mad.LID, repress func(mad.Key)) {
	t.traps.add(trap{notice, from, repress})
}

// ManagersChanged implements [role.Term].
func (t *Term) ManagersChanged() {
	t.admissionNews.Store(true)
	t.core.loop.Wake()
}

// HandedOver implements [role.Term].
func (t *Term) HandedOver() { t.admin.handedOver.Store(true) }
