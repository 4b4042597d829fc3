package saserver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/umad"
)

// Server is subnet administration for one term as master. Its methods are safe for concurrent use.
type Server struct {
	shared
	// forestMu is taken before mu. Trees are grown without mu, so that joins go on meanwhile.
	forestMu sync.Mutex
	forest   mcast.Forest

	// mu guards all that follows, unless a field says otherwise.
	mu            sync.RWMutex
	frozen        bool
	timers        *timers
	journal       *journal
	hosts         *hostTable
	subscriptions *subscriptionTable
	groups        *groupTable
	policy        *groupPolicy
	services      *serviceTable
	aliases       *aliasTable
}

// shared is what all the parts of a server may use without a lock.
type shared struct {
	config Config
	// view is nil until the first Subnet has been published, and transport unless the server is serving.
	view      atomic.Pointer[view]
	transport atomic.Pointer[transport]
	// changed is raised when the fabric may need other tables.
	changed loop.Signal
}

// New returns a server that knows nothing yet. It answers once it has been given a [Subnet] and a [Listener].
func New(config Config) *Server {
	s := &Server{shared: shared{config: config.withDefaults(), changed: loop.NewSignal()}, journal: newJournal()}
	s.timers = &timers{mu: &s.mu, grace: s.config.Grace}
	s.hosts = &hostTable{journal: s.journal}
	s.subscriptions = &subscriptionTable{shared: &s.shared, hosts: s.hosts, timers: s.timers, byPort: map[mad.GUID]*host{}}
	s.groups = newGroupTable(&s.shared, s.hosts, s.journal, s.subscriptions, s.timers)
	s.policy = &groupPolicy{log: s.config.Logger, groups: s.groups, journal: s.journal, sizes: newGroupSizes(config.Running)}
	s.services = &serviceTable{hosts: s.hosts, timers: s.timers, byID: map[serviceID]*service{}}
	s.aliases = &aliasTable{changed: s.changed, hosts: s.hosts, groups: s.groups, ports: map[mad.GUID]mad.GUID{}, stale: map[guidBlockID]bool{}}
	return s
}

// Close stops answering and waits for the server's goroutines. Replies that are held are not sent.
func (s *Server) Close() {
	s.mu.Lock()
	s.timers.close()
	if s.subscriptions.earlyTimer != nil {
		s.subscriptions.earlyTimer.Stop()
	}
	for _, service := range s.services.byID {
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
	s.subscriptions.reportEarly()
	moved := s.policy.defineGroups(s.policy.records(v))
	if old != nil && old.layout == v.layout {
		for i := range v.all {
			if old.KeysInDoubt || !slices.Equal(old.keys[i], v.keys[i]) {
				s.evict(v, s.hosts.find(v.all[i].guid))
			}
		}
		return moved.sorted()
	}
	if old != nil {
		s.subscriptions.announce(v, old, v, mad.TrapGIDOutOfService)
		s.subscriptions.announce(v, v, old, mad.TrapGIDInService)
	}
	for h := range s.hosts.all {
		if old != nil && old.byGUID[h.guid] != nil && (v.byGUID[h.guid] == nil || v.physicalGUID(h.guid) != old.physicalGUID(h.guid)) {
			s.dropHost(h)
		} else {
			s.evict(v, h)
		}
	}
	s.changed.Raise()
	return moved.sorted()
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
			s.aliases.set(h.guid, index, 0)
		}
	}
	if v.KeysInDoubt || !v.holds(e, mad.DefaultPKey) {
		return // every port is given that key, so this one's are not known yet
	}
	for id := range h.memberships {
		if !v.holds(e, id.group.record.PKey) {
			s.groups.setMember(id.group, id.guid, member{})
		}
	}
	for _, service := range slices.Clone(h.services) {
		if key := service.record.PKey; key.IsValid() && !v.holds(e, key) {
			s.services.remove(service)
		}
	}
}

func (s *Server) dropHost(h *host) {
	for id := range h.memberships {
		s.groups.setMember(id.group, id.guid, member{})
	}
	for _, service := range slices.Clone(h.services) {
		s.services.remove(service)
	}
	for index := range len(h.aliases) {
		s.aliases.set(h.guid, index, 0)
	}
	s.subscriptions.set(h.guid, nil)
}

// Serve attaches the server to a listener, in place of any other, and returns at once. The server then answers until it is closed.
// Before the first [Server.Publish] it answers only the query for [Config.Identity].
func (s *Server) Serve(listener *Listener) error {
	info, err := listener.conn.Info()
	if err != nil {
		return fmt.Errorf("starting subnet administration: %w", err)
	}
	t := &transport{server: s, conn: listener.conn, listener: listener, port: info, wake: loop.NewSignal(), queues: map[mad.LID][]pending{}, holding: map[transaction]bool{}}
	t.reporter = reporter{transport: t, wake: loop.NewSignal(), queues: map[subscriber][]report{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timers.closed || s.transport.Load() != nil {
		return errors.New("starting subnet administration: a server serves only once")
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.cancel = cancel
	t.workers.Go(func() { t.reporter.run(ctx) })
	for range tableWorkers {
		t.workers.Go(func() { t.answerTables(ctx) })
	}
	s.transport.Store(t)
	listener.attached.Store(t)
	return nil
}

// Forward reports a trap from the fabric to the subscribers that can talk to its issuer.
func (s *Server) Forward(notice mad.Notice) {
	v := s.view.Load()
	// Traps 64 to 67 are the manager's alone: a host must not be able to forge them.
	if v == nil || notice.Generic && notice.Trap >= mad.TrapGIDInService && notice.Trap <= mad.TrapGroupDeleted {
		return
	}
	e := v.at(notice.IssuerLID)
	if e == nil {
		return
	}
	if v.Separated && notice.Generic && notice.Trap == mad.TrapBadMKey {
		// The details hold the key that was tried, which may be the port's last or its next.
		clear(notice.Details[14:22])
	}
	next := event{notice: mad.ReportedNotice{Notice: notice, IssuerGID: v.gid(e.guid)}, port: e.guid, keys: v.keys[e.index]}
	if !notice.Generic || notice.Trap != mad.TrapLocalChanges {
		s.subscriptions.report(next)
		return
	}
	// srp_daemon asks for the port's record at once, and passes over a new target unless that agrees.
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.subscriptions.early) == 0 && notice.LocalChanges().CapabilityMask == e.port.Info.CapabilityMask:
		s.subscriptions.report(next)
	case len(s.subscriptions.early) == 0:
		s.subscriptions.earlyTimer = s.timers.after(earlyWait, s.subscriptions.reportEarly)
		fallthrough
	case len(s.subscriptions.early) < reportBacklog:
		s.subscriptions.early = append(s.subscriptions.early, next)
	default:
		s.config.Counters.reportsLost.Add(1)
	}
}

// Paths returns the paths between two ports, the preferred ones first.
func (s *Server) Paths(src, dst mad.GUID) []mad.PathRecord {
	v := s.view.Load()
	if v == nil {
		return nil
	}
	from, to := s.resolve(v, src), s.resolve(v, dst)
	if from == nil || to == nil {
		return nil
	}
	q := query{Server: s, view: v, steps: math.MaxInt}
	q.header.Method = mad.MethodGetTable
	pathQuery{&q}.pathsBetween(&pathRequest{}, wholePort(from, v.gid(src)), wholePort(to, v.gid(dst)), math.MaxInt)
	paths := make([]mad.PathRecord, q.count)
	for i := range paths {
		_ = paths[i].Decode(q.out[i*pathSize:])
	}
	return paths
}

// Answer appends to out the reply to a request, as one whole RMPP message if it is a table.
// It appends nothing if the request gets no reply: it is not for subnet
// administration, its key is wrong, or its sender is not known.
func (s *Server) Answer(request []byte, from umad.Address, out []byte) []byte {
	out, _ = s.answer(request, from, out, answerMode{})
	return out
}

func (s *Server) answer(request []byte, from umad.Address, out []byte, how answerMode) ([]byte, mad.Status) {
	q := query{Server: s, answerMode: how, view: s.view.Load(), from: from, start: len(out)}
	if q.header.Decode(request) != nil || q.header.Class != mad.ClassSA || q.header.Method.IsResponse() {
		s.config.Counters.dropped.Add(1)
		return out, statusDropped
	}
	q.data, q.out = request[mad.SAHeaderSize:], append(out, request[:mad.SAHeaderSize]...)
	q.steps = s.config.Limits.AnswerBytes / pathSize
	if how.quick {
		q.steps = quickSteps
	}
	status := q.serve()
	switch {
	case status != mad.StatusOK:
	case q.failure != mad.StatusOK:
		status = q.failure
	case q.count == 0 && q.header.Method == mad.MethodGet:
		status = mad.StatusNoRecords
	}
	switch status {
	case statusDropped:
		s.config.Counters.dropped.Add(1)
		return out, status
	case statusDeferred:
		return out, status
	case mad.StatusOK:
		s.config.Counters.count(q.header.AttributeID, status)
		return q.finish(), status
	}
	return s.refuse(request, out, status), status
}

// resolve returns the port that has guid as its own or as an alias, or nil. It takes the lock only for an alias.
func (s *Server) resolve(v *view, guid mad.GUID) *end {
	if e := v.byGUID[guid]; e != nil || !s.aliases.exist.Load() {
		return e
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.aliases.resolveLocked(v, guid)
}
