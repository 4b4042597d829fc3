package master

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

const (
	// maxNotices bounds the traps that wait. Past it a light sweep finds what they were about.
	maxNotices = 4096
	// A device that repeats a trap is acted on this often at most: for a link, for another change, and for the rest.
	linkTrapPause   = 10 * time.Millisecond
	changeTrapPause = 250 * time.Millisecond
	otherTrapPause  = 5 * time.Second
)

// traps turns traps into reads, events and reports to subscribers. However many a device sends, it costs only a few reads a second.
type traps struct {
	core       *Core
	drainer    *drainer
	server     *saserver.Server
	intrusions *intrusions

	mu         sync.Mutex
	notices    []trap
	overflowed bool

	// paused holds the sources that have just been acted on, each with its latest trap since, if any.
	paused map[trapSource]*mad.Notice
	// announced holds when a trap that tells of no change was last made an event.
	announced map[trapSource]time.Time
	byLID     map[mad.LID]*topology.Port
	// indexedAt is when byLID was made. A LID that it lacks has it made again, but not more often than a link is acted on.
	indexedAt time.Time
	// violated holds the ports whose trap for a bad M_Key has been repressed since violatedAt.
	violated   map[mad.LID]bool
	violatedAt time.Time
}

// trap is a notice as it has arrived. repress is nil if that has been done.
type trap struct {
	notice  mad.Notice
	from    mad.LID
	repress func(mad.Key)
}

type trapSource struct {
	lid  mad.LID
	trap mad.TrapNumber
}

// add is for any goroutine.
func (t *traps) add(notice trap) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.notices) < maxNotices {
		t.notices = append(t.notices, notice)
	} else {
		t.overflowed = true
	}
	t.core.loop.Wake()
}

func (t *traps) drain() {
	t.mu.Lock()
	notices, overflowed := t.notices, t.overflowed
	t.notices, t.overflowed = nil, false
	t.mu.Unlock()
	for i := range notices {
		t.repress(&notices[i])
		t.take(&notices[i].notice)
	}
	if overflowed {
		t.core.observer.Virtual().RereadAll()
		t.take(new(mad.NewLinkStateNotice(0)))
	}
}

// repress answers a trap with the M_Key of the port that the answer will reach, whichever port the trap claims to be from.
// A port that is not known, or that hides its key, repeats its trap until it is.
func (t *traps) repress(arrived *trap) {
	if arrived.repress == nil || arrived.notice.Trap == mad.TrapBadMKey && !t.mayRepressViolation(arrived.from) {
		return
	}
	end, addresses := t.issuer(arrived.from), t.core.all.State().Addresses
	if end != nil && !ports.HidesKey(end) && (addresses == nil || addresses.Holds(end)) {
		arrived.repress(end.Info.MKey)
	}
}

// mayRepressViolation allows one repression for a port at a time. If another master has changed
// the port's key, each repression is itself a violation, and the two would chase each other.
func (t *traps) mayRepressViolation(from mad.LID) bool {
	if now := t.core.loop.Now(); now.Sub(t.violatedAt) >= linkTrapPause {
		t.violated, t.violatedAt = map[mad.LID]bool{}, now
	}
	first := !t.violated[from]
	t.violated[from] = true
	return first
}

func isViolation(notice *mad.Notice) bool {
	return notice.Generic && notice.Trap >= mad.TrapBadMKey && notice.Trap <= mad.TrapBadSwitchPKey
}

func (t *traps) take(notice *mad.Notice) {
	issuer := t.issuer(notice.IssuerLID)
	if isViolation(notice) {
		t.intrusions.violation(notice, issuer, t.issuer)
	}
	if issuer != nil {
		if port := issuer.Node.Port(notice.PortNumber()); port != nil && ports.IsTrunk(port) { // other traps name port 0
			t.drainer.noteErrors(port)
		}
	}
	source := trapSource{notice.IssuerLID, cmp.Or(notice.VirtualTrap(), notice.Trap)}
	if issuer == nil {
		source.lid = 0 // made-up senders share one turn
	}
	t.limit(source, notice)
}

// limit acts on a trap at once, unless its source has just had its turn. The last one in a pause is acted on when that ends.
func (t *traps) limit(source trapSource, notice *mad.Notice) {
	if _, paused := t.paused[source]; paused {
		t.paused[source] = notice
		return
	}
	pause := t.act(notice, t.issuer(notice.IssuerLID))
	if t.paused == nil {
		t.paused = map[trapSource]*mad.Notice{}
	}
	t.paused[source] = nil
	term := t.core.term
	t.core.loop.After(pause, func() {
		latest := t.paused[source]
		delete(t.paused, source)
		if latest != nil && pause != otherTrapPause && t.core.term == term {
			t.limit(source, latest)
		}
	})
}

// act returns for how long the same trap from the same source is to be held back.
func (t *traps) act(notice *mad.Notice, issuer *topology.Port) time.Duration {
	c, settings := t.core, t.core.Settings()
	if trap := notice.VirtualTrap(); trap == mad.TrapVPortStateChanged || trap == mad.TrapVPortLocalChanges {
		if issuer != nil && !settings.IgnoreTraps {
			c.observer.Virtual().Reread(issuer, dispatch.Policy, trap == mad.TrapVPortStateChanged)
		}
		return linkTrapPause
	}
	is := func(number mad.TrapNumber) bool { return notice.Generic && notice.Trap == number }
	link := is(mad.TrapLinkStateChanged)
	change := link || is(mad.TrapLocalChanges) || is(mad.TrapSystemImageChanged)
	// A Get with the right key is what keeps a port's M_Key lease from running out, and each violation starts one.
	leased := is(mad.TrapBadMKey) && c.Archive.Keys.Current().Lease() > 0
	switch {
	case !leased && (!change || settings.IgnoreTraps):
	case issuer == nil:
		c.observer.Poll(dispatch.BringUp)
	case link && issuer.Node.IsSwitch():
		c.observer.CheckSwitch(issuer)
		c.observer.CheckUnplugged(issuer)
	default:
		c.observer.RereadNode(issuer, dispatch.BringUp)
	}
	if change || c.loop.Now().Sub(t.announced[trapSource{notice.IssuerLID, notice.Trap}]) >= otherTrapPause {
		t.server.Forward(*notice)
		if !change {
			t.announce(notice, issuer)
		}
	}
	switch {
	case link && issuer != nil:
		return linkTrapPause
	case change || leased:
		return changeTrapPause
	}
	return otherTrapPause
}

func (t *traps) announce(notice *mad.Notice, issuer *topology.Port) {
	now := t.core.loop.Now()
	if len(t.announced) >= maxNotices || t.announced == nil {
		t.announced = map[trapSource]time.Time{}
	}
	t.announced[trapSource{notice.IssuerLID, notice.Trap}] = now
	if isViolation(notice) {
		return // those are counted
	}
	what, where, place := notice.Trap.String(), "LID "+notice.IssuerLID.String(), status.PlaceOf(issuer)
	if !notice.Generic {
		what = fmt.Sprintf("a trap of vendor %#x", uint32(notice.Producer))
	}
	if issuer != nil {
		where = issuer.Node.String()
	}
	if notice.Generic && notice.Trap >= mad.TrapLinkIntegrity && notice.Trap <= mad.TrapFlowControlWatchdog {
		place.Number = notice.PortNumber()
		where += fmt.Sprintf(" port %d", place.Number)
	}
	t.core.Audience.Emit(status.Event{Level: slog.LevelWarn, Kind: status.EventTrap, Where: place, Message: what + " from " + where})
}

// issuer returns the present end port with a base LID, or nil.
func (t *traps) issuer(lid mad.LID) *topology.Port {
	c := t.core
	isRight := func(end *topology.Port) bool {
		return end != nil && end.LID() == lid && c.observer.ByGUID(end.GUID) == end
	}
	if !isRight(t.byLID[lid]) && lid.IsUnicast() && c.loop.Now().Sub(t.indexedAt) >= linkTrapPause {
		t.byLID, t.indexedAt = map[mad.LID]*topology.Port{}, c.loop.Now()
		for end := range c.observer.Ends() {
			t.byLID[end.LID()] = end
		}
	}
	if end := t.byLID[lid]; lid.IsUnicast() && isRight(end) {
		return end
	}
	return nil
}
