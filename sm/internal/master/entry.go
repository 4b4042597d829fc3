package master

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

const (
	// takeoverStoreWait is how long a takeover waits for the Store before it answers queries without.
	takeoverStoreWait = 100 * time.Millisecond
	// storeWait is how long the first writes wait for it, since it holds the LIDs and the policy.
	storeWait = time.Second
	// longestPointing is how long silent ports may keep a takeover from reading the whole fabric.
	longestPointing = 500 * time.Millisecond
)

// step is how far a term has come. Only a former warm standby takes the steps from claiming to pointing.
type step uint8

const (
	checking  step = iota // that the manager has not just lost its own link, or the M_Key
	claiming              // the Store, and a full key of the default partition for its own port
	serving               // subnet administration, from what the standby knew
	pointing              // the ports at this manager
	surveying             // the whole fabric
	opening               // the Store
	running
)

// entry takes a term through its first steps.
type entry struct {
	core       *Core
	ctx        context.Context
	ledger     *ledger.Ledger
	succession ledger.Succession

	step      step
	since     time.Time
	started   bool // the ledger
	unmanaged bool
	// trees holds the multicast blocks that the standby had read.
	trees []mcast.Block
}

func (e *entry) begin() {
	c := e.core
	e.unmanaged = c.fresh && c.unmanaged
	c.fresh, c.unmanaged, e.trees = false, false, c.kinds.Multicast.Held()
	e.forget(observe.NewTerm)
	if !e.unmanaged {
		c.observer.Doubt()
	}
	c.observer.Reread(c.observer.Local(), dispatch.Takeover)
}

func (e *entry) forget(cause observe.Cause) {
	for port := range e.core.observer.Known() {
		e.core.all.Forget(port, cause)
	}
}

// survey starts reading the whole fabric, with no trust in what was known.
func (e *entry) survey() {
	c := e.core
	c.seen, e.step = nil, surveying
	c.stopWork(always)
	c.observer.Doubt()
	e.forget(observe.Rival)
	c.observer.Walk(dispatch.BringUp)
}

// advance takes the next step if it can, and reports whether it has. served says that subnet administration
// can answer, and keyed that no secret is worth waiting for, which spares each port a second Set.
func (e *entry) advance(served, keyed bool) (bool, error) {
	c, before := e.core, e.step
	var err error
	switch e.step {
	case checking:
		err = e.check()
	case claiming:
		if e.isOpen(takeoverStoreWait) && c.kinds.Keys.Idle() {
			e.step = serving
		}
	case serving:
		if served {
			e.step, e.since = pointing, c.loop.Now()
			takeover := &desired.Takeover{Master: c.observer.Local().LID(), Predecessor: e.succession.Predecessor}
			c.all.Want(func(s *desired.State) { s.Takeover, s.CarriedOver = takeover, e.ledger.CarriedOver })
		}
	case pointing:
		if c.dispatcher.Idle(dispatch.Takeover) && !c.all.NeedsAdvance() || c.loop.Reached(e.since.Add(longestPointing)) {
			e.step = surveying
			c.observer.Walk(dispatch.BringUp)
		}
	case surveying:
		if c.observer.Idle(dispatch.BringUp) && !c.dispatcher.Retrying() && c.observer.Reach() == nil {
			e.step = opening
			c.observer.Dismiss()
			c.observer.Admit()
			e.startLedger()
		}
	case opening:
		if e.isOpen(storeWait) && keyed {
			e.step = running
		}
	default:
	}
	return e.step != before, err
}

// check comes before the manager takes the Store's epoch from one that may be better placed.
func (e *entry) check() error {
	c, local := e.core, e.core.observer.Local()
	if !c.observer.Idle(dispatch.Takeover) || c.dispatcher.Retrying() && !c.observer.Read(local) {
		return nil
	}
	if err := c.observer.Reach(); !c.observer.Read(local) || errors.Is(err, observe.ErrLinkDown) {
		return err
	}
	switch {
	case e.unmanaged:
		e.step = surveying
		e.forget(observe.Rival)
		c.observer.Resume()
	case c.seen == nil || c.seen.Fabric.Local.LID() != local.LID() || !local.LID().IsUnicast() || !ports.InUse(local):
		e.survey()
	default:
		e.step = claiming
		e.startLedger()
		c.observer.QuickWalk(dispatch.Takeover)
		c.all.Want(func(s *desired.State) { s.Takeover = new(desired.Takeover) })
	}
	return nil
}

func (e *entry) isOpen(patience time.Duration) bool {
	since, opening := e.ledger.Opening()
	return !opening || e.core.loop.Reached(since.Add(patience))
}

// startLedger first finds out whom this master succeeds. If the election does not know, the ports do.
func (e *entry) startLedger() {
	if e.started {
		return
	}
	c, s := e.core, &e.succession
	e.started = true
	if s.Predecessor == 0 {
		s.Predecessor = e.lastMaster()
	}
	if port := c.observer.ByGUID(s.Predecessor); port != nil {
		s.PredecessorLID = port.LID()
	}
	s.Ours, s.Foreign = c.Election.TakeIdentity(s.Predecessor)
	e.ledger.Start(*s, c.Tasks)
}

// lastMaster goes by the switches if there are any, since a host can say what it likes. Any sign of another master counts.
func (e *entry) lastMaster() (master mad.GUID) {
	c := e.core
	owners, switched := map[mad.LID]*topology.Port{}, false
	for end := range c.observer.Ends() {
		switched = switched || end.Node.IsSwitch()
		if owners[end.LID()] == nil {
			owners[end.LID()] = end
		}
	}
	for end := range c.observer.Ends() {
		lid := end.Info.MasterSMLID
		if end.Node.IsSwitch() != switched || !ports.InUse(end) || lid == 0 {
			continue
		}
		if owner := owners[lid]; owner != nil {
			master = owner.GUID
		} else {
			master = c.Archive.MasterAt(lid)
		}
		if master != c.Self {
			break
		}
	}
	return master
}
