package ledger

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/archive"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/sm/store"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	// holdLimit is the longest that the reply to a join waits for the Store. Hosts ask again after about a second.
	holdLimit = 750 * time.Millisecond
	// leaseMargin is by how much a standby's lease outlasts the silence after which it takes over.
	leaseMargin = 700 * time.Millisecond
)

// Term is what a [Ledger] needs of the term that it serves.
type Term struct {
	Conn   *umad.Conn
	Server *saserver.Server
	// Routes returns the ways to another manager.
	Routes func(mad.GUID) []smp.Route
	// Enroll gives the secret to another manager, and Called tells how a call to one went.
	Enroll func(context.Context, mad.GUID) error
	Called func(peer mad.GUID, err error)
	// AwaitLease returns once this manager may write, and Notify tells the loop that there is news.
	AwaitLease func(context.Context) error
	Notify     func()
	// Rehearsal is set for a dry run, which stores nothing and asks no other manager.
	Rehearsal bool
}

// Succession is what a new master knows of the one before it.
type Succession struct {
	// Predecessor is this manager's own port after a restart, and 0 if no port is in use and no master is known.
	Predecessor    mad.GUID
	PredecessorLID mad.LID
	// Ours or Foreign is set if this manager stood by and asked the predecessor for its make.
	Ours, Foreign bool
}

// Ledger is the stored state during one term as master. Its methods are safe for concurrent use.
type Ledger struct {
	// Policy decides on the partition policy.
	Policy *authority.Authority
	// Keys stores the secret and the M_Keys.
	Keys KeyWriter

	ctx     context.Context // ends with the term
	term    Term
	archive *Archive
	values  *valueSet
	lease   archive.Lease

	succession Succession               // fixed before the keeper starts
	read       atomic.Bool              // the Store has been read in this term
	adopted    bool                     // the term has taken over what was stored
	inherited  atomic.Pointer[Coverage] // the ports of which it held all that they have registered

	mu   sync.Mutex
	news News
	// openingSince is when the Store began to be opened, or zero once that has been tried.
	openingSince time.Time
	peers        []mad.GUID
}

// News is what the Store has brought since the loop last asked.
type News struct {
	// Opened is set if stored values have been taken over. LIDs is what they held.
	Opened bool
	LIDs   lids.Memory
	// Reregister lists the ports whose groups have had to move.
	Reregister []mad.GUID
}

// New returns the ledger of a term that lasts as long as ctx. It does nothing until Start.
func New(ctx context.Context, a *Archive, term Term) *Ledger {
	held, contents, lease := a.Lead()
	l := &Ledger{ctx: ctx, term: term, archive: a, lease: lease, values: &valueSet{self: a.self, term: held, contents: contents, written: map[string]bool{}, history: a.Chronicle.History}}
	l.Keys = KeyWriter{l}
	to := a.store
	if term.Rehearsal {
		to = copyInMemory(ctx, contents)
		l.term.AwaitLease = func(ctx context.Context) error { return ctx.Err() }
	}
	l.values.keeper = keeper.New(to, owner{l})
	l.values.publisher = replica.NewPublisher(ctx, replica.Config{
		Conn: term.Conn, Self: a.self, Key: func() mad.Key { return a.Keys.Current().Link() }, Enroll: term.Enroll,
		TakeSecrets: func(ring []byte) {
			a.Keys.remember(ring)
			term.Notify()
		},
		Routes: term.Routes, IsSecret: isSecret, CanWait: isChronicle, Lease: a.config().FailoverAfter + leaseMargin,
	}, publisher{l})
	l.Policy = authority.New(ctx, authority.Config{
		Self: a.self, Recorder: l.values, File: contents.File, Stored: contents.Policy,
		Known: contents.Read && !contents.Shared, Shared: contents.Shared, Entitled: l.term.AwaitLease,
		Drop: func() bool { return a.config().DropStored && !a.dropped.Swap(true) },
		Changed: func(view *authority.View) {
			if ctx.Err() == nil {
				a.audience.ShowPolicy(view, true)
			}
			term.Notify()
		},
		Intend: a.Chronicle.Intend, Check: a.CheckPolicy, HostOf: a.HostOf,
		Announce: func(change *status.PolicyChange) { a.audience.Emit(change.Event()) },
	})
	return l
}

func copyInMemory(ctx context.Context, contents archive.Contents) store.Store {
	memory := &store.Memory{Shared: contents.Shared}
	// These fail only once ctx has ended.
	epoch, _ := memory.Acquire(ctx)
	_ = memory.Commit(ctx, epoch, contents.Values)
	return memory
}

// Start takes the Store's epoch and reads it, on goroutines that it adds to tasks.
func (l *Ledger) Start(s Succession, tasks *sync.WaitGroup) {
	l.succession = s
	if l.lease.Master != s.Predecessor {
		l.lease = archive.Lease{}
	}
	if stored, err := decodeRecords(l.values.latest().Values); err == nil {
		l.Policy.Inherit(stored.master, stored.gone)
	}
	l.Policy.Begin(authority.Succession{Predecessor: s.Predecessor, Ours: s.Ours, Leased: l.lease.Master != 0 || l.term.Rehearsal})
	l.setOpening(time.Now())
	tasks.Go(func() {
		// A Store of this manager's own holds nothing that the archive lacks. If that is damaged, opening the Store says so.
		if c := l.values.latest(); c.Read && !c.Shared && l.adopt(c.Values, false) == nil {
			l.setOpening(time.Time{})
			l.term.Notify()
		}
		l.values.keeper.Run(l.ctx)
	})
	tasks.Go(l.Policy.Run)
	tasks.Go(l.values.publisher.Wait)
	tasks.Go(l.saveRegistrations)
	tasks.Go(l.saveChronicle)
}

func (l *Ledger) setOpening(since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openingSince = since
}

// Opening reports whether the Store is being opened, and since when.
func (l *Ledger) Opening() (since time.Time, opening bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The loop must not act before it has taken what the Store held, or it would give out other LIDs.
	if l.openingSince.IsZero() && l.news.Opened {
		return time.Now(), true
	}
	return l.openingSince, !l.openingSince.IsZero()
}

// Reopen takes a new epoch and reads the Store again, because another master may have written to it.
func (l *Ledger) Reopen() {
	l.setOpening(time.Now())
	l.values.keeper.Reopen()
}

// SetPeers names the other managers in the fabric.
func (l *Ledger) SetPeers(ports []mad.GUID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.term.Rehearsal && !slices.Equal(ports, l.peers) {
		l.peers = ports
		l.Policy.SetPeers(ports)
		l.values.publisher.SetPeers(ports)
	}
}

// CheckStandbys stores which standbys have gone, for a master that is about to stop and may not have noticed yet.
func (l *Ledger) CheckStandbys(ctx context.Context) {
	if l.values.latest().Shared || l.Failure() != nil {
		return
	}
	copied := l.values.put(func() map[string][]byte { return nil }).Copied
	limited, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	_ = copied.Wait(limited) // Lacking tells
	if lacking := copied.Lacking(); len(lacking) > 0 {
		l.Policy.RecordGone(lacking...)
		limited, cancel := context.WithTimeout(ctx, flushPatience)
		defer cancel()
		_ = l.values.Save().Wait(limited) // without it a restart waits for them
	}
}

// Disturb withdraws the trust in the policy, because other masters have been at work. It names those that are known.
func (l *Ledger) Disturb(masters []mad.GUID) {
	l.Policy.Disturb(masters)
	l.mu.Lock()
	peers := l.peers
	l.mu.Unlock()
	// What they said before is out of date.
	l.SetPeers(nil)
	l.SetPeers(peers)
	l.Reopen()
}

// Doubt is [Ledger.Disturb] for a master that the election has seen, and that may have left no trace on a switch.
// A shared Store has all that it has acknowledged.
func (l *Ledger) Doubt() {
	if l.values.latest().Shared {
		l.Policy.Recheck()
		return
	}
	l.Disturb([]mad.GUID{UnknownMaster})
}

// TakeNews returns each piece of news once.
func (l *Ledger) TakeNews() News {
	l.mu.Lock()
	defer l.mu.Unlock()
	news := l.news
	l.news = News{}
	return news
}

// Lag returns how long the oldest change that the Store lacks has waited.
func (l *Ledger) Lag() time.Duration { return l.values.Lag() }

// Failure returns the error of the latest use of the Store.
func (l *Ledger) Failure() error { return l.values.Failure() }

// Reload gives the policy the file of a new configuration. Call it before the archive is given that.
func (l *Ledger) Reload(ctx context.Context, next Config) (authority.Outcome, error) {
	drop := next.DropStored && !l.archive.config().DropStored
	if drop {
		l.archive.dropped.Store(true)
	}
	return l.Policy.Reload(ctx, next.File, drop)
}

// owner is the ledger as its keeper sees it.
type owner struct{ *Ledger }

// MayOpen needs the lease, so that a master that has been replaced does not fence its successor off.
func (o owner) MayOpen(ctx context.Context) error {
	for {
		limited, cancel := context.WithTimeout(ctx, keeper.Poll)
		err := o.term.AwaitLease(limited)
		waitsOn := err != nil && limited.Err() != nil && ctx.Err() == nil
		cancel()
		if !waitsOn {
			return err
		}
		o.readSecret(ctx)
	}
}

// readSecret takes the secret from a shared Store. A rival that has put one there ignores this master until it has that, and so never yields.
func (o owner) readSecret(ctx context.Context) {
	state, _, err := keeper.Read(ctx, o.archive.store, keeper.Limit)
	if err != nil || !state.Shared {
		return
	}
	stored, err := decodeRecords(state.Values)
	if err == nil {
		o.archive.Keys.merge(stored.ring)
		o.term.Notify()
	}
}

func (o owner) Loaded(state store.State, changed bool) error {
	if changed {
		stored, err := decodeRecords(state.Values)
		if err != nil {
			return err
		}
		if !o.adopted {
			o.Policy.Inherit(stored.master, stored.gone)
		}
		later := !o.adopted || state.Shared && stored.master != o.archive.self && stored.master != 0
		o.values.load(state, later)
		o.archive.Keys.merge(stored.ring)
		if later {
			if err := o.adopt(state.Values, state.Shared); err != nil {
				return err
			}
		}
	}
	return o.Policy.Loaded(state, changed)
}

func (o owner) Tried(latest keeper.Serial, err error) {
	if err != nil {
		o.Policy.StoreFailed()
	} else {
		o.values.publisher.Committed(replica.Commit{Term: latest.Keeper, Serial: latest.Number})
		o.values.markSaved()
	}
	o.setOpening(time.Time{})
	o.archive.audience.StoreTried(err)
	o.term.Notify()
}

// publisher is the ledger as its publisher sees it.
type publisher struct{ *Ledger }

func (p publisher) Heard(_ context.Context, peer mad.GUID, said replica.Description, fetch func() (map[string][]byte, error)) error {
	p.term.Called(peer, nil)
	return p.Policy.Heard(peer, said, fetch)
}

func (p publisher) Failed(peer mad.GUID, err error) {
	p.term.Called(peer, err)
	p.Policy.Failed(peer, err)
}

// Wanted spares the fabric the large values that a peer reads from a shared Store.
func (p publisher) Wanted(peer replica.Description, key string) bool {
	bulky := isChronicle(key) || key == keyLIDs || key == keySeats || key == keyCoverage || saserver.IsKey(key)
	return !bulky || !peer.Shared || !p.values.latest().Shared
}

// adopt takes over what another master, or an earlier term, has stored, and queues the whole of this master's state.
func (l *Ledger) adopt(values keeper.Values, shared bool) error {
	stored, err := decodeRecords(values)
	if err != nil {
		return err
	}
	moved, err := l.restore(values, stored, shared)
	if err != nil {
		return err
	}
	first := !l.adopted
	l.adopted = true
	held := l.archive.Keys.Current()
	mkeys := keyring.New(held.Config, held.Ring, slices.Concat(stored.mkeys, held.Given())).Given()
	l.values.put(func() map[string][]byte {
		values, _ := l.term.Server.Export(true)
		// Until the policy is decided, a Store of this manager's own names the master that a restart would have to wait for.
		switch last := l.succession.Predecessor; {
		case shared || l.values.decided:
			values[keyMaster] = encodeMaster(l.archive.self)
		case last != 0 && last != l.archive.self:
			values[keyMaster] = encodeMaster(last)
		}
		values[keyMKeys] = encodeMKeys(mkeys)
		if len(moved) > 0 {
			values[keyCoverage] = encodeCoverage(nil)
		} else if first && !l.values.written[keyCoverage] {
			values[keyCoverage] = encodeCoverage(l.inheritedCoverage())
		}
		return values
	})
	l.archive.Keys.Refresh()
	l.read.Store(true)
	l.mu.Lock()
	l.news = News{Opened: true, LIDs: stored.lids, Reregister: append(l.news.Reregister, moved...)}
	l.mu.Unlock()
	l.term.Notify()
	return nil
}

// restore brings back the memberships, services and subscriptions that hosts still count on. It returns the members of groups that had to move.
func (l *Ledger) restore(values keeper.Values, stored *records, shared bool) ([]mad.GUID, error) {
	s, first := l.succession, !l.adopted
	if stored.master == 0 || first && (s.Predecessor == 0 || s.Foreign || !shared && stored.master != s.Predecessor) {
		return nil, nil
	}
	moved, err := l.term.Server.Restore(values)
	if err != nil {
		return nil, errors.Join(store.ErrCorrupt, err)
	}
	complete := l.lease.Master != 0 && !slices.ContainsFunc(l.lease.Withheld, saserver.IsKey) && (!shared || !l.lease.Unsaved)
	if first && stored.master == s.Predecessor && (s.Predecessor == l.archive.self || complete) {
		l.inherited.Store(&stored.covered)
	}
	return moved, nil
}

// Put stores a value, or deletes it if it is nil.
func (l *Ledger) Put(key string, value []byte) Saving {
	return l.values.put(func() map[string][]byte { return map[string][]byte{key: value} })
}

// SaveLIDs stores the LIDs of the ports that are or were present.
func (l *Ledger) SaveLIDs(memory lids.Memory) { l.Put(keyLIDs, encodeLIDs(memory)) }

// SaveRequested stores the operator's drains and disabled ports.
func (l *Ledger) SaveRequested(list []drains.Drain) Saving {
	return l.Put(keyDrains, encodeDrains(list))
}

// SaveAutomatic stores the first of the manager's own drains, and returns those.
func (l *Ledger) SaveAutomatic(list []drains.Drain) []drains.Drain {
	list = list[:min(len(list), mostAutomatic)]
	l.Put(keyDamped, encodeDrains(list))
	return list
}

// SaveSeats stores the places of the hosts, if they have changed. Nobody waits for them.
func (l *Ledger) SaveSeats(seats []routing.Seat) {
	if value := encodeSeats(seats); !slices.Equal(value, l.values.latest().Values[keySeats]) {
		l.Put(keySeats, value)
	}
}

// SaveCoverage must come before subnet administration drops the ports that have left.
func (l *Ledger) SaveCoverage(covered Coverage) {
	if value := encodeCoverage(covered); !bytes.Equal(value, l.values.latest().Values[keyCoverage]) {
		l.Put(keyCoverage, value)
	}
}

func (l *Ledger) inheritedCoverage() Coverage {
	if covered := l.inherited.Load(); covered != nil {
		return *covered
	}
	return nil
}

// CarriedOver reports whether this manager has all that a port had registered with the predecessor.
func (l *Ledger) CarriedOver(port *mad.PortInfo) bool {
	return l.inheritedCoverage().has(port.LID) && port.MasterSMLID == l.succession.PredecessorLID
}

// saveRegistrations stores and copies what hosts register before they are told that it holds. If the
// Store fails or is slow they are told all the same, and a successor that lacks it asks them to register again.
func (l *Ledger) saveRegistrations() {
	server := l.term.Server
	for {
		select {
		case <-server.Unsaved():
		case <-l.ctx.Done():
			return
		}
		var mark saserver.Mark
		saving := l.values.put(func() (values map[string][]byte) {
			values, mark = server.Export(false)
			return values
		})
		if !l.awaitSaved(saving.Stored) {
			saving.Copied = l.values.markUnsaved()
		}
		if saving.Copied.Wait(l.ctx) != nil || l.term.AwaitLease(l.ctx) != nil {
			return
		}
		server.Release(mark)
	}
}

// awaitSaved reports whether a commit works in time. A master that is fenced off waits on, for its successor has read the Store already.
func (l *Ledger) awaitSaved(saved *keeper.Commit) bool {
	for l.ctx.Err() == nil {
		left := holdLimit - l.Lag()
		if err := l.Failure(); errors.Is(err, store.ErrStaleEpoch) {
			left = keeper.Retry
		} else if err != nil || left <= 0 {
			return false
		}
		limited, cancel := context.WithTimeout(l.ctx, left)
		err := saved.Wait(limited)
		cancel()
		if err == nil {
			return true
		}
		saved = l.values.Save()
	}
	return false
}
