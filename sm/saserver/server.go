package saserver

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/mcast"
)

// Server is subnet administration for one term as master. Its methods are safe for concurrent use.
type Server struct {
	config           Config
	view             atomic.Pointer[view]
	changed, unsaved signal
	hasAliases       atomic.Bool
	transport        atomic.Pointer[transport]

	// forestMu is taken before mu. Trees are grown without mu, so that joins go on meanwhile.
	forestMu sync.Mutex
	forest   mcast.Forest

	mu     sync.RWMutex
	closed bool
	frozen bool
	hosts  [hostParts]map[mad.GUID]*host
	groupTable
	sizes       groupSizes
	rejoining   map[mad.GID]int // for each restored group, how many periods of grace are running
	services    map[serviceID]*service
	subscribers map[mad.GUID]*host
	aliases     map[mad.GUID]mad.GUID // to port GUIDs
	staleGUIDs  map[guidBlockID]bool
	timers      []*time.Timer
	early       []event // to be reported with the next Subnet
	earlyTimer  *time.Timer
	journal
}

// host is what one port has registered.
type host struct {
	guid          mad.GUID
	memberships   map[membershipID]struct{}
	services      []*service
	subscriptions []subscription
	aliases       []mad.GUID // by index in the port's table
	stored        []byte     // the entries that stand for the above, or nil; never modified
}

// signal holds one wake-up.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a server that knows nothing yet. It answers once a [Subnet] is published.
func New(config Config) *Server {
	s := &Server{
		config: config.withDefaults(), changed: make(signal, 1), unsaved: make(signal, 1),
		sizes: newGroupSizes(config.Running), groupTable: newGroupTable(), services: map[serviceID]*service{}, subscribers: map[mad.GUID]*host{},
		aliases: map[mad.GUID]mad.GUID{}, staleGUIDs: map[guidBlockID]bool{}, rejoining: map[mad.GID]int{},
	}
	s.spread = map[int]map[membershipID]struct{}{}
	return s
}

// Freeze has every further change dropped, so that the next [Server.Export]
// is all that a successor needs. Queries are still answered.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen = true
}

// Close stops answering and waits for the server's goroutines. Replies that are held are not sent.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, timer := range s.timers {
		timer.Stop()
	}
	if s.earlyTimer != nil {
		s.earlyTimer.Stop()
	}
	for _, service := range s.services {
		service.stop()
	}
	s.mu.Unlock()
	if t := s.transport.Swap(nil); t != nil {
		t.close()
	}
}

// Publish makes subnet the source of all answers. Ports that have left lose what
// they registered, and those that have left a partition lose what they had in
// it. It returns the members of groups that the policy has changed, which must register again.
func (s *Server) Publish(subnet *Subnet) (reregister []mad.GUID) {
	v := newView(subnet, s.view.Load())
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.view.Swap(v)
	s.reportEarly()
	moved := s.defineGroups(s.policyGroups(v))
	if old != nil && old.layout == v.layout {
		for i := range v.all {
			if !slices.Equal(old.keys[i], v.keys[i]) {
				s.evict(v, s.findHost(v.all[i].guid))
			}
		}
		return moved.sorted()
	}
	if old != nil {
		s.announce(v, old, v, mad.TrapGIDOutOfService)
		s.announce(v, v, old, mad.TrapGIDInService)
	}
	for h := range s.allHosts {
		if old != nil && old.byGUID[h.guid] != nil && (v.byGUID[h.guid] == nil || v.physicalGUID(h.guid) != old.physicalGUID(h.guid)) {
			s.dropHost(h)
		} else {
			s.evict(v, h)
		}
	}
	s.changed.raise()
	return moved.sorted()
}

// announce raises a trap for each port that is in service in one view and not in the other.
func (s *Server) announce(current, in, notIn *view, trap mad.TrapNumber) {
	if len(s.subscribers) == 0 {
		return
	}
	for i := range in.all {
		e := &in.all[i]
		if other := notIn.byGUID[e.guid]; e.active && (other == nil || !other.active) {
			s.report(event{notice: current.notice(trap, current.gid(e.guid)), port: e.guid, keys: in.keys[i]})
		}
	}
}

// evict removes what a port may not keep: all in partitions that it is not in, and aliases that are now real.
func (s *Server) evict(v *view, h *host) {
	if h == nil {
		return
	}
	e := v.byGUID[h.guid]
	if e == nil {
		return
	}
	for index, alias := range h.aliases {
		if alias != 0 && v.byGUID[alias] != nil {
			s.setAlias(h.guid, index, 0)
		}
	}
	if !v.holds(e, mad.DefaultPKey) {
		return // every port is given that key, so this one's are not known yet
	}
	for id := range h.memberships {
		if !v.holds(e, id.group.record.PKey) {
			s.setMember(id.group, id.guid, member{})
		}
	}
	for _, service := range slices.Clone(h.services) {
		if key := service.record.PKey; key.IsValid() && !v.holds(e, key) {
			s.removeService(service)
		}
	}
}

func (s *Server) dropHost(h *host) {
	for id := range h.memberships {
		s.setMember(id.group, id.guid, member{})
	}
	for _, service := range slices.Clone(h.services) {
		s.removeService(service)
	}
	for index := range len(h.aliases) {
		s.setAlias(h.guid, index, 0)
	}
	s.setSubscriptions(h.guid, nil)
}

func (s *Server) allHosts(yield func(*host) bool) {
	for _, part := range &s.hosts {
		for _, h := range part {
			if !yield(h) {
				return
			}
		}
	}
}

func (s *Server) findHost(guid mad.GUID) *host { return s.hosts[hostPart(guid)][guid] }

// editHost changes a port's state, which exists only while it is not empty.
func (s *Server) editHost(guid mad.GUID, edit func(*host)) {
	part := hostPart(guid)
	if s.hosts[part] == nil {
		s.hosts[part] = map[mad.GUID]*host{}
	}
	h := s.hosts[part][guid]
	if h == nil {
		h = &host{guid: guid}
		s.hosts[part][guid] = h
	}
	edit(h)
	h.stored = nil
	if len(h.memberships)+len(h.services)+len(h.subscriptions)+len(h.aliases) == 0 {
		delete(s.hosts[part], guid)
	}
	s.touch(part)
}

// after calls f with the lock held, unless the server is closed by then.
func (s *Server) after(wait time.Duration, f func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			f()
		}
	})
}

// guidSet is a set of port GUIDs.
type guidSet map[mad.GUID]struct{}

func (s guidSet) addMembers(g *group) {
	for _, m := range g.members {
		s[m.port] = struct{}{}
	}
}

func (s guidSet) sorted() []mad.GUID { return slices.Sorted(maps.Keys(s)) }
