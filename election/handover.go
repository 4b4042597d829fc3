package election

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// The errors of [Machine.Resign] and [HandoverEnded].
var (
	ErrNotMaster   = errors.New("this manager is not the master")
	ErrNoStandby   = errors.New("no standby can take over")
	ErrHandingOver = errors.New("a handover is under way")

	errPortDown = fmt.Errorf("%w: the local port is down", ErrNoStandby)
)

// Resignation says how to give up the role of master.
type Resignation struct {
	// To is the standby to try first. The others follow, the best first.
	To mad.GUID
	// Leave makes the manager not active, whatever its role and whether or not
	// anyone takes over. Otherwise it becomes a standby, or stays master if nobody does.
	Leave bool
}

type handover struct {
	candidates []*peer // the first is being tried
	reason     Reason
	leave      bool
	tries      int
	due        time.Time
	from       uint64 // the serial of the first Request to this candidate
	unanswered bool   // by some candidate
	err        error  // of the latest candidate
}

// Resign starts a planned handover. If it returns nil, [HandoverEnded] follows,
// unless the manager was not master and has simply left.
//
// The successor keeps the subnet even if others outrank it, until they restart
// or a priority changes. OpenSM cannot be told so: under it, a standby that has
// resigned and outranks it reports NOTACTIVE, but goes on watching it.
func (m *Machine) Resign(now time.Time, r Resignation) error {
	m.advance(now)
	defer m.settle()
	if r.Leave {
		m.stuck = false
		m.leave(ReasonResigned, r.To)
		return nil
	}
	candidates := m.successors(r.To, false)
	switch {
	case m.role != mad.SMMaster:
		return ErrNotMaster
	case m.handover != nil:
		return ErrHandingOver
	case r.To != 0 && (len(candidates) == 0 || candidates[0].guid != r.To):
		return fmt.Errorf("%w: %v is not a known standby", ErrNoStandby, r.To)
	case len(candidates) == 0:
		return ErrNoStandby
	}
	m.startHandover(&handover{candidates: candidates, reason: ReasonResigned})
	return nil
}

func (m *Machine) leave(reason Reason, to mad.GUID) {
	switch {
	case m.role != mad.SMMaster:
		m.become(mad.SMNotActive, reason, 0)
	case m.handover != nil:
		m.handover.leave, m.handover.reason = true, reason
	default:
		m.startHandover(&handover{candidates: m.successors(to, true), reason: reason, leave: true})
	}
}

// successors returns who can take over, in the order in which to try them.
func (m *Machine) successors(first mad.GUID, leaving bool) []*peer {
	peers := slices.Concat(
		m.masters(),
		m.ranked(func(p *peer) bool { return p.is(mad.SMStandby) }),
		// While it discovers, OpenSM accepts HANDOVER but does not act on it.
		m.ranked(func(p *peer) bool { return p.is(mad.SMDiscovering) && (leaving || m.ours[p.guid]) }),
	)
	peers = withoutBarred(peers)
	if i := slices.IndexFunc(peers, func(p *peer) bool { return p.guid == first }); i > 0 {
		peers = slices.Concat(peers[i:i+1], peers[:i], peers[i+1:])
	}
	return peers
}

func (m *Machine) startHandover(h *handover) {
	h.due, h.from, h.err = m.now, m.serial+1, ErrNoStandby
	m.handover = h
	m.settleHandover()
}

func (m *Machine) settleHandover() {
	h := m.handover
	for len(h.candidates) > 0 {
		if m.now.Before(h.due) {
			return
		}
		p := h.candidates[0]
		retry := surveyTimeout / surveyTries
		if m.ours[p.guid] {
			retry = m.config.heartbeat()
		}
		switch {
		case h.tries < surveyTries:
			h.tries++
			h.due = m.now.Add(retry)
			m.send(p, Request{Control: mad.ControlHandover, Info: m.self()})
		case p.is(mad.SMMaster): // It was master already, or only its replies were lost.
			m.completeHandover()
			return
		default:
			h.unanswered = true
			m.nextCandidate(fmt.Errorf("%w: %v did not answer", ErrNoStandby, p.guid))
		}
	}
	m.abandonHandover(h.err)
}

func (m *Machine) handoverResponded(r Request, accepted bool, err error) {
	h := m.handover
	if h == nil || r.serial < h.from {
		return
	}
	// OpenSM's refusal has no fixed form, so any status counts.
	_, refused := errors.AsType[mad.Status](err)
	switch {
	case accepted || refused && h.candidates[0].is(mad.SMMaster):
		h.candidates[0].path = r.Path
		m.completeHandover()
	case refused:
		m.nextCandidate(fmt.Errorf("%w: %v refused: %w", ErrNoStandby, r.Peer, err))
	}
}

func (m *Machine) nextCandidate(err error) {
	const spare = 10 * time.Second
	h := m.handover
	h.candidates[0].spareUntil = m.now.Add(spare)
	h.candidates, h.err = h.candidates[1:], err
	h.tries, h.due, h.from = 0, m.now, m.serial+1
}

func (m *Machine) completeHandover() {
	h, p := m.handover, m.handover.candidates[0]
	p.info.State, p.silent, p.fresh = mad.SMMaster, false, m.serial+1
	if h.leave {
		m.become(mad.SMNotActive, h.reason, p.guid)
	} else {
		m.become(mad.SMStandby, h.reason, p.guid)
		if h.reason == ReasonResigned {
			m.yieldedTo = p.guid
		}
		if i, known := m.search(p.guid); !known {
			m.peers = slices.Insert(m.peers, i, p)
		}
		m.follow(p)
	}
	m.emit(HandoverEnded{To: p.guid})
}

func (m *Machine) abandonHandover(err error) {
	h := m.handover
	m.handover = nil
	switch {
	case h.leave:
		m.become(mad.SMNotActive, h.reason, 0)
	case h.unanswered:
		if m.doubt != ReasonRivalGone {
			m.doubt = ReasonHandoverDoubt
		}
		m.awaitAll()
	}
	m.emit(HandoverEnded{Err: err})
}
