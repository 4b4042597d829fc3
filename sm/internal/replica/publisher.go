package replica

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// Master is the term whose values are published. Each peer has a goroutine that calls it.
type Master interface {
	// Heard takes a peer's description, and can fetch the values of its policy. Once it has
	// returned nil, the peer's copy may be overwritten with what has been published.
	Heard(ctx context.Context, peer mad.GUID, description Description, fetch func() (map[string][]byte, error)) error
	// Failed tells that a peer could not be heard or updated. It is tried again.
	Failed(peer mad.GUID, err error)
	// Wanted reports whether a peer needs the value of a key.
	Wanted(peer Description, key string) bool
}

// Config sets a [Publisher] up.
type Config struct {
	Conn *umad.Conn
	Self mad.GUID
	// Key returns the SM_Key.
	Key func() mad.Key
	// Enroll, if set, gives the key to a peer that lacks it. It returns [link.ErrWrongKey] if the peer may not have it.
	Enroll func(context.Context, mad.GUID) error
	// TakeSecrets, if set, is given a peer's secrets before its copy is replaced. Ports that were away may still have their keys.
	TakeSecrets func([]byte)
	// Routes returns the ways to a peer, the fastest first.
	Routes   func(mad.GUID) []smp.Route
	IsSecret Secrecy
	// CanWait, if set, picks the values that are sent a few at a time, and only in updates that have no others.
	CanWait func(key string) bool
	// Lease is the longest that a silent standby holds a change up. It must be well above the time that a takeover needs.
	Lease time.Duration
}

// Publisher copies the values of one term to its peers.
type Publisher struct {
	Config
	ctx     context.Context
	master  Master
	running sync.WaitGroup

	mu      sync.Mutex
	values  map[string][]byte // replaced at each change, and nil until the first
	serial  uint64            // counts the changes
	commit  Commit
	peers   map[mad.GUID]*peer
	leaving []*peer       // those that are gone, and whose leases may not have ended
	changed chan struct{} // closed when a peer has made progress
}

// NewPublisher returns a publisher that works until ctx ends. It only listens to its peers until something is published.
func NewPublisher(ctx context.Context, config Config, master Master) *Publisher {
	return &Publisher{Config: config, ctx: ctx, master: master, peers: map[mad.GUID]*peer{}, changed: make(chan struct{})}
}

// Wait returns when the publisher's context has ended and its goroutines have too.
func (p *Publisher) Wait() {
	<-p.ctx.Done()
	p.SetPeers(nil)
	p.running.Wait()
}

// SetPeers names the ports of the other managers.
func (p *Publisher) SetPeers(ports []mad.GUID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	present := map[mad.GUID]bool{}
	for _, port := range ports {
		present[port] = true
		if p.peers[port] == nil && p.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(p.ctx)
			// A new peer may hold the lease of an earlier master.
			to := &peer{publisher: p, guid: port, stop: cancel, wake: make(chan struct{}, 1), leaseEnds: time.Now().Add(p.Lease)}
			p.peers[port] = to
			p.running.Go(func() { to.run(ctx) })
		}
	}
	for port, to := range p.peers {
		if !present[port] {
			to.stop()
			delete(p.peers, port)
			p.leaving = append(p.leaving, to)
		}
	}
}

// Committed tells which commit the master's Store holds.
func (p *Publisher) Committed(commit Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commit = commit
}

// Publish replaces the values, which must not be modified afterwards.
func (p *Publisher) Publish(values map[string][]byte) Copying {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.values = values
	p.serial++
	copying, now := Copying{publisher: p, serial: p.serial, leases: map[*peer]time.Time{}}, time.Now()
	leaving := p.leaving
	p.leaving = nil
	for _, to := range leaving {
		if to.leased && to.leaseEnds.After(now) {
			p.leaving, copying.leases[to] = append(p.leaving, to), to.leaseEnds
		}
	}
	for to := range maps.Values(p.peers) {
		copying.leases[to] = to.leaseEnds
		select {
		case to.wake <- struct{}{}:
		default:
		}
	}
	return copying
}

// progress changes what is known of a peer, and wakes those that wait for it.
func (p *Publisher) progress(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.changed)
	p.changed = make(chan struct{})
}

// Copying is published values on their way to the standbys. The zero value has arrived.
type Copying struct {
	publisher *Publisher
	serial    uint64
	leases    map[*peer]time.Time // as they were when the values were published
}

// Lacking returns the standbys that do not have the values yet.
func (c Copying) Lacking() (ports []mad.GUID) {
	for to := range c.leases {
		c.publisher.mu.Lock()
		if to.copied < c.serial {
			ports = append(ports, to.guid)
		}
		c.publisher.mu.Unlock()
	}
	return ports
}

// Wait returns once every standby either has the values or knows that it may be behind.
func (c Copying) Wait(ctx context.Context) error {
	for to, leaseEnds := range c.leases {
		for {
			c.publisher.mu.Lock()
			done, changed := to.copied >= c.serial || to.leaseEnds.IsZero(), c.publisher.changed
			c.publisher.mu.Unlock()
			if done || !time.Now().Before(leaseEnds) {
				break
			}
			select {
			case <-changed:
			case <-time.After(time.Until(leaseEnds)):
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}
