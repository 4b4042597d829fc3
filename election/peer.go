package election

import (
	"cmp"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Found is a port that has IsSM in its capability mask.
type Found struct {
	GUID mad.GUID
	// Paths counts the routes that the driver has to the port, preferably over
	// different cables. Zero means one.
	Paths int
	// Unproven marks a port that probably has no right to run a manager. A master asks
	// it like any other, but does not wait for it, so that it cannot hold the subnet up.
	Unproven bool
}

// Peer is what is known of another manager.
type Peer struct {
	GUID mad.GUID
	// State and Priority are those of its latest answer.
	State    mad.SMState
	Priority mad.Priority
	// Answering is false until it has answered, and once it has stopped.
	Answering   bool
	Recognized  bool
	KeyMismatch bool
	// Barred is what [Machine.Bar] was last told.
	Barred bool
}

type peer struct {
	guid   mad.GUID
	paths  int
	listed bool // by the latest discovery

	unproven bool // see [Found]
	barred   bool // see [Machine.Bar]

	info     mad.SMInfo // its latest answer; the GUID is zero before the first
	since    time.Time  // when it entered info.State
	wrongKey bool
	silent   bool

	path     int // for the next poll
	polledAt time.Time
	due      time.Time
	missed   int    // rounds of polls since its latest answer
	refused  int    // error statuses since its latest answer
	fresh    uint64 // answers to Requests before this one are out of date
	recheck  bool   // a trap has come since the latest poll, so its answer may be out of date
	awaited  bool   // nothing is decided until it answers or falls silent

	// lostAt is when it was last given up as master, and falseAlarms counts how often that has lately proved wrong.
	lostAt      time.Time
	falseAlarms int

	rivalSince time.Time
	handedAt   time.Time // when its latest HANDOVER came
	passedOver bool      // it outranks this master, which its predecessor chose all the same
	spareUntil time.Time // it did not take a handover, and is offered none until then
}

// is reports whether p takes part in the election in that state.
func (p *peer) is(state mad.SMState) bool {
	return !p.silent && !p.wrongKey && p.info.State == state
}

// byRank orders the better manager first.
func byRank(a, b mad.SMInfo) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.GUID, b.GUID))
}

func (m *Machine) outrankedBy(p *peer) bool { return byRank(p.info, m.self()) < 0 }

// ranked returns the peers that match, the best first.
func (m *Machine) ranked(match func(*peer) bool) []*peer {
	var peers []*peer
	for _, p := range m.peers {
		if match(p) {
			peers = append(peers, p)
		}
	}
	slices.SortFunc(peers, func(a, b *peer) int { return byRank(a.info, b.info) })
	return peers
}

func (m *Machine) masters() []*peer {
	return m.ranked(func(p *peer) bool { return p.is(mad.SMMaster) })
}

func (m *Machine) search(guid mad.GUID) (int, bool) {
	return slices.BinarySearchFunc(m.peers, guid, func(p *peer, guid mad.GUID) int { return cmp.Compare(p.guid, guid) })
}

func (m *Machine) peer(guid mad.GUID) *peer {
	if i, ok := m.search(guid); ok {
		return m.peers[i]
	}
	return nil
}

// Peers returns the other managers that are known, in order of GUID.
func (m *Machine) Peers() []Peer {
	peers := make([]Peer, len(m.peers))
	for i, p := range m.peers {
		peers[i] = Peer{
			GUID: p.guid, State: p.info.State, Priority: p.info.Priority,
			Answering: p.info.GUID != 0 && !p.silent, Recognized: m.ours[p.guid], KeyMismatch: p.wrongKey, Barred: p.barred,
		}
	}
	return peers
}

// Discovered reports all the managers' ports that a walk of the fabric found:
// after [Discover], and after any other walk, in any role. The machine asks
// them for SMInfo itself, and a master has no lease until the new ones have
// been asked. A known manager that is left out is kept while it answers.
func (m *Machine) Discovered(now time.Time, managers []Found) {
	m.advance(now)
	for _, p := range m.peers {
		at := slices.IndexFunc(managers, func(found Found) bool { return found.GUID == p.guid })
		p.unproven = at < 0 && p.unproven || at >= 0 && managers[at].Unproven
		// One that has been out of reach may have become a master meanwhile.
		if at >= 0 && !p.listed && m.role == mad.SMMaster {
			m.await(p)
		}
		p.listed = false
	}
	for _, found := range managers {
		if found.GUID == m.config.GUID || found.GUID == 0 {
			continue
		}
		i, known := m.search(found.GUID)
		if !known {
			m.peers = slices.Insert(m.peers, i, &peer{guid: found.GUID, unproven: found.Unproven})
			m.await(m.peers[i])
		}
		m.peers[i].listed, m.peers[i].paths = true, max(found.Paths, 1)
	}
	if m.role == mad.SMDiscovering && !m.walked {
		m.walked = true
		m.awaitAll()
	}
	m.settle()
}

// Recognize says whether the manager on a port runs this package's election,
// and so answers promptly however busy it is. It holds until it is contradicted.
func (m *Machine) Recognize(now time.Time, guid mad.GUID, ours bool) {
	m.advance(now)
	if p := m.peer(guid); p != nil && ours != m.ours[guid] {
		p.missed, p.due = 0, m.now
	}
	if ours {
		m.ours[guid] = true
	} else {
		delete(m.ours, guid)
	}
	m.settle()
}

// Bar says whether the manager on a port is unable to write to the subnet, as one that lacks the M_Keys is.
// A standby that is barred is neither handed the subnet nor left a vacancy. It holds until it is contradicted.
func (m *Machine) Bar(now time.Time, guid mad.GUID, barred bool) {
	m.advance(now)
	if p := m.peer(guid); p != nil {
		p.barred = barred
	}
	m.settle()
}

// Heir returns the standby that this master would hand the subnet to now if that were not barred, or zero.
func (m *Machine) Heir() mad.GUID {
	heirs := m.ranked(m.preempts)
	if m.role != mad.SMMaster || len(heirs) == 0 {
		return 0
	}
	return heirs[0].guid
}

// withoutBarred removes the barred standbys from peers.
func withoutBarred(peers []*peer) []*peer {
	return slices.DeleteFunc(peers, func(p *peer) bool { return p.barred && !p.is(mad.SMMaster) })
}

// Trapped reports a trap 144, upon which the known managers are asked again.
// It may also mean a new manager, which only a walk of the fabric finds.
func (m *Machine) Trapped(now time.Time) {
	m.advance(now)
	for _, p := range m.peers {
		p.recheck = true
		// A storm of traps must not become a storm of polls.
		if soon := p.polledAt.Add(m.config.heartbeat()); (p.missed == 0 || p.silent && !p.awaited) && soon.Before(p.due) {
			p.due = soon
		}
	}
	m.settle()
}
