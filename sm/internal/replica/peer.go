package replica

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/smp"
)

const (
	// beat is the time between two updates when nothing changes. A lease is up to two beats old when it is used.
	beat = 125 * time.Millisecond
	// firstLook is the first wait for a peer that does not follow yet, as just after a takeover.
	firstLook = 8 * time.Millisecond
	// waitingBudget is about how many bytes of the values that can wait go with one update.
	waitingBudget = 4 << 10
	// foreignRetry is the time between two tries of a manager that cannot take part.
	foreignRetry = 5 * time.Second
)

// peer is another manager, as a master knows it.
type peer struct {
	publisher *Publisher
	guid      mad.GUID
	stop      context.CancelFunc
	wake      chan struct{}

	// The publisher's lock guards these.
	copied    uint64 // the serial of the values that it has
	leaseEnds time.Time
	leased    bool // by this master
}

func (p *peer) run(ctx context.Context) {
	var enrolledAt time.Time
	for {
		err := p.serve(ctx)
		if enroll := p.publisher.Enroll; enroll != nil && errors.Is(err, link.ErrWrongKey) && time.Since(enrolledAt) >= beat {
			err, enrolledAt = enroll(ctx, p.guid), time.Now()
			if err == nil {
				continue
			}
		}
		if ctx.Err() != nil {
			return
		}
		p.publisher.master.Failed(p.guid, err)
		wait := beat
		if errors.Is(err, link.ErrForeign) || errors.Is(err, link.ErrWrongKey) {
			p.release()
			wait = foreignRetry
		}
		p.rest(ctx, wait, nil)
	}
}

// release ends the wait for a peer that cannot take part. Any other may hold a lease
// from an earlier master, or from an earlier run of this one, and is waited for until that has ended.
func (p *peer) release() {
	p.publisher.progress(func() {
		if !p.leased {
			p.leaseEnds = time.Time{}
		}
	})
}

func (p *peer) rest(ctx context.Context, span time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(span):
	case <-wake:
	case <-ctx.Done():
	}
}

// session is what one call to a peer leaves for the next.
type session struct {
	*peer
	caller *link.Caller
	public bool // the SM_Key is no secret

	description Description
	clock       time.Duration // the peer's, at heardAt or before
	heardAt     time.Time
	// held is what the peer has described, and sent what it has been brought to since.
	held     map[string]fingerprint
	sent     map[string][]byte
	withheld map[string]bool
}

// serve keeps the peer up to date until a call fails.
func (p *peer) serve(ctx context.Context) error {
	config := &p.publisher.Config
	key := config.Key()
	caller, err := link.Dial(ctx, config.Conn, config.Self, key, link.Peer{GUID: p.guid, Routes: func() []smp.Route { return config.Routes(p.guid) }})
	s := &session{peer: p, caller: caller, public: keyring.IsWellKnown(key)}
	if err == nil && !s.public && config.TakeSecrets != nil {
		var secrets []byte
		secrets, err = caller.Call(ctx, []byte{askSecrets})
		config.TakeSecrets(secrets)
	}
	for wait := firstLook; err == nil && key == config.Key(); wait = min(2*wait, beat) {
		err = s.describe(ctx)
		accepted := s.description.Follows
		for accepted && err == nil && key == config.Key() {
			accepted, err = s.update(ctx)
			if accepted && err == nil {
				wait = firstLook
				p.rest(ctx, beat, p.wake)
			}
		}
		if err == nil {
			p.rest(ctx, wait, p.wake)
		}
	}
	if err == nil {
		return p.serve(ctx)
	}
	return err
}

func (s *session) describe(ctx context.Context) error {
	reply, err := s.caller.Call(ctx, []byte{askDescribe})
	if err != nil {
		return err
	}
	r := codec.NewReader(reply)
	s.description, s.clock, s.heardAt = readDescription(r), readSpan(r), time.Now()
	s.held, s.sent, s.withheld = map[string]fingerprint{}, map[string][]byte{}, map[string]bool{}
	for r.More() {
		key := string(r.Blob())
		s.held[key] = fingerprint(r.Word())
	}
	if err := r.End(); err != nil {
		return err
	}
	return s.publisher.master.Heard(ctx, s.guid, s.description, func() (map[string][]byte, error) {
		reply, err := s.caller.Call(ctx, []byte{askFetch})
		if err != nil {
			return nil, err
		}
		r := codec.NewReader(reply)
		return readValues(r), r.End()
	})
}

// update sends what the peer lacks, with a new lease, and reports whether the peer took it.
func (s *session) update(ctx context.Context) (bool, error) {
	p := s.publisher
	p.mu.Lock()
	values, serial, commit := p.values, p.serial, p.commit
	if values != nil {
		s.leased, s.leaseEnds = true, s.heardAt.Add(p.Lease)
	}
	p.mu.Unlock()
	if values == nil {
		return false, nil
	}
	w := &codec.Writer{Bytes: []byte{askUpdate}}
	w.Number(s.description.Generation)
	writeSpan(w, s.clock+p.Lease)
	w.Word(commit.Term)
	w.Number(commit.Serial)
	writeValues(w, s.changes(values))
	for key := range s.withheld {
		w.Blob([]byte(key))
	}
	reply, err := s.caller.Call(ctx, w.Bytes)
	if err != nil {
		return false, err
	}
	r := codec.NewReader(reply)
	accepted := r.Flag()
	s.description.Generation, s.clock, s.heardAt = r.Number(math.MaxUint64), readSpan(r), time.Now()
	if accepted && r.End() == nil {
		p.progress(func() { s.copied = serial })
	}
	return accepted, r.End()
}

// changes returns what turns the peer's values into these, and notes that as sent.
func (s *session) changes(values map[string][]byte) map[string][]byte {
	changes := map[string][]byte{}
	wanted := func(key string) bool { return s.publisher.master.Wanted(s.description, key) }
	var waiting []string
	for key, value := range values {
		if sent, known := s.sent[key]; known && bytes.Equal(sent, value) || !wanted(key) {
			continue
		}
		delete(s.withheld, key)
		held, described := s.held[key]
		switch {
		case s.public && s.publisher.IsSecret(key, value):
			s.withheld[key] = true
		case described && held == fingerprintOf(value):
		case s.publisher.CanWait != nil && s.publisher.CanWait(key):
			waiting = append(waiting, key)
			continue
		default:
			changes[key] = value
		}
		delete(s.held, key)
		s.sent[key] = value
	}
	if len(changes) == 0 {
		for budget := waitingBudget; budget > 0 && len(waiting) > 0; waiting = waiting[1:] {
			key := waiting[0]
			changes[key], s.sent[key] = values[key], values[key]
			delete(s.held, key)
			budget -= len(values[key])
		}
	}
	for key := range s.held {
		s.sent[key] = nil
	}
	clear(s.held)
	for key := range s.sent {
		if _, kept := values[key]; kept {
			continue
		}
		if wanted(key) {
			changes[key] = nil
		}
		delete(s.sent, key)
		delete(s.withheld, key)
	}
	return changes
}
