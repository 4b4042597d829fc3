package sm

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// trapQuiet is for how long the repeats of a trap that tells of no change are ignored.
const trapQuiet = 5 * time.Second

type trapSource struct {
	lid  mad.LID
	trap mad.TrapNumber
}

// trapLog keeps a babbling device from filling the log and the events.
type trapLog struct {
	fabric *topology.Fabric
	index  *topology.Index
	seen   map[trapSource]bool
	since  time.Time
}

func (l *trapLog) isNews(notice *mad.Notice) bool {
	if l.seen == nil || time.Since(l.since) > trapQuiet {
		l.seen, l.since = map[trapSource]bool{}, time.Now()
	}
	source := trapSource{notice.IssuerLID, notice.Trap}
	if l.seen[source] || len(l.seen) >= maxNotices {
		return false
	}
	l.seen[source] = true
	return true
}

// readNotices turns traps into nodes to read again, events and reports to subscribers.
func (t *term) readNotices(w *work) {
	if len(w.notices) > 0 && t.traps.fabric != t.known.fabric {
		t.traps.fabric, t.traps.index = t.known.fabric, t.known.fabric.Index()
	}
	config := t.config.Load()
	sweep, leased := !config.Sweep.IgnoreTraps, config.Keys.Lease > 0 && config.Keys.M != 0
	for _, notice := range w.notices {
		issuer := t.traps.index.ByLID(notice.IssuerLID)
		linkChange := notice.Generic && notice.Trap == mad.TrapLinkStateChanged
		change := linkChange || notice.Generic && (notice.Trap == mad.TrapLocalChanges || notice.Trap == mad.TrapSystemImageChanged)
		news := !linkChange && t.traps.isNews(&notice)
		if change || news {
			t.sa.Forward(notice)
		}
		if news && !change {
			t.announceTrap(&notice, issuer)
		}
		if t.dampErrors(&notice, issuer) {
			w.configure = true
		}
		// A Get with the right key is also what keeps a port's M_Key lease from running out, and each violation starts one.
		switch reread := change && sweep || leased && notice.Generic && notice.Trap == mad.TrapBadMKey; {
		case reread && issuer != nil:
			w.suspect(issuer.Node.GUID())
		case reread:
			w.light = true
		}
	}
	w.notices = nil
}

// dampErrors counts traps 129 to 131 against a cable between switches, and reports whether its routes must now move.
func (t *term) dampErrors(notice *mad.Notice, issuer *topology.Port) bool {
	if issuer == nil {
		return false
	}
	port := issuer.Node.Port(notice.PortNumber()) // other traps name port 0, which has no cable
	if port == nil || !isTrunk(port) {
		return false
	}
	if nameOf(port).compare(nameOf(port.Peer)) > 0 {
		port = port.Peer
	}
	if !t.damper.noteErrors(nameOf(port), &t.config.Load().Links) {
		return false
	}
	t.emit(slog.LevelWarn, EventLinkDamped, nameOf(port), fmt.Sprintf("the link between %v and %v reports errors, and is kept out of the routes", port, port.Peer))
	return true
}

func (t *term) announceTrap(notice *mad.Notice, issuer *topology.Port) {
	what, where, name := notice.Trap.String(), "LID "+notice.IssuerLID.String(), nameOf(issuer)
	if !notice.Generic {
		what = fmt.Sprintf("a trap of vendor %#x", uint32(notice.Producer))
	}
	if issuer != nil {
		where = issuer.Node.String()
	}
	if notice.Generic && notice.Trap >= mad.TrapLinkIntegrity && notice.Trap <= mad.TrapFlowControlWatchdog {
		name.number = notice.PortNumber()
		where += fmt.Sprintf(" port %d", name.number)
	}
	t.emit(slog.LevelWarn, EventTrap, name, what+" from "+where)
}
