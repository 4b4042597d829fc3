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
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/lids"
	"github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/sm/internal/saserver"
	"github.com/ibkit/ibkit/sm/store"
)

const (
	// holdLimit is the longest that the reply to a join waits for the Store. Hosts ask again after about a second.
	holdLimit = 750 * time.Millisecond
	// behindAfter is the lag of which a master tells its standbys, who ask twice before holdLimit is up.
	behindAfter = holdLimit - 2*role.ClaimPoll
)

// Ledger is the stored state during one term as master. Its methods are safe for concurrent use.
type Ledger struct {
	ctx     context.Context // ends with the term
	archive *Archive
	keeper  *keeper.Keeper
	server  *saserver.Server
	// awaitLease returns once this manager may write, and notify tells the loop that there is news.
	awaitLease func(context.Context) error
	notify     func()

	succession isolation.Succession     // fixed before the keeper starts
	adopted    bool                     // the keeper has read the Store
	inherited  atomic.Pointer[Coverage] // the ports of which it held all that they have registered
	policy     atomic.Pointer[isolation.Policy]
	editing    chan struct{} // held during a change of the policy
	disturbed  atomic.Bool   // another master has been at work during this term
	ahead      atomic.Bool   // a reload has ended a hold, and is not stored yet
	rehearsing bool

	mu   sync.Mutex
	news News
	// revoking lists the partitions that have lost a member who may not have been told, in order. It is
	// stored, because a new master knows nothing else of a host that was silent before its term.
	revoking   []mad.PKey
	revokingTo isolation.Digest // the latest policy that they lead to
}

// News is what the Store has brought since the loop last asked.
type News struct {
	// Opened is set if the Store has been read under a new epoch. LIDs is what it held then.
	Opened bool
	LIDs   lids.Memory
	// Reregister lists the ports whose groups have had to move.
	Reregister []mad.GUID
}

// New returns the ledger of a term that lasts as long as ctx. It does nothing until Start.
func New(ctx context.Context, archive *Archive, server *saserver.Server, awaitLease func(context.Context) error, notify func()) *Ledger {
	l := &Ledger{ctx: ctx, archive: archive, server: server, awaitLease: awaitLease, notify: notify, editing: make(chan struct{}, 1)}
	l.keeper = keeper.New(archive.store, owner{l})
	l.policy.Store(archive.candidate().AsUnconfirmed(isolation.ErrStoreUnread))
	return l
}

// Start takes the Store's epoch and reads it, on goroutines that it adds to tasks.
func (l *Ledger) Start(s isolation.Succession, tasks *sync.WaitGroup) {
	l.succession = s
	l.keeper.Reopen()
	tasks.Go(func() { l.keeper.Run(l.ctx) })
	tasks.Go(l.saveRegistrations)
}

// Rehearse is Start for a dry run. It reads the Store at once, and never writes to it.
func (l *Ledger) Rehearse(s isolation.Succession) error {
	l.succession, l.rehearsing = s, true
	state, err := l.archive.store.Load(l.ctx)
	if err != nil {
		return err
	}
	return l.adopt(state)
}

// Reopen takes a new epoch and reads the Store again, because another master may have written to it.
func (l *Ledger) Reopen() { l.keeper.Reopen() }

// Opening reports whether the Store is being opened, and since when.
func (l *Ledger) Opening() (since time.Time, opening bool) {
	done, since := l.keeper.Opening()
	select {
	case <-done:
		return since, false
	default:
		return since, !l.rehearsing
	}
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
func (l *Ledger) Lag() time.Duration { return l.keeper.Lag() }

// Failure returns the error of the latest use of the Store.
func (l *Ledger) Failure() error { return l.keeper.Failure() }

// Claim returns what this master says of itself to its standbys. It takes no lock.
func (l *Ledger) Claim() isolation.Claim {
	return isolation.Claim{
		Master: l.archive.self, Ours: true, Policy: l.policy.Load().Expected(), Ahead: l.ahead.Load(), Behind: l.keeper.Lag() > behindAfter,
	}
}

// owner is the ledger as its keeper sees it.
type owner struct{ ledger *Ledger }

func (o owner) AwaitLease(ctx context.Context) error { return o.ledger.awaitLease(ctx) }
func (o owner) Adopt(state store.State) error        { return o.ledger.adopt(state) }
func (o owner) Tried(err error)                      { o.ledger.tried(err) }
func (o owner) Touch()                               { o.ledger.keeper.PutValue(keyMaster, encodeMaster(o.ledger.archive.self)) }

// adopt takes in what the Store holds under a new epoch, and queues the whole of this master's state.
func (l *Ledger) adopt(state store.State) error {
	stored, err := decodeRecords(state)
	if err != nil {
		return err
	}
	first := !l.adopted
	moved, err := l.restore(state, stored, first)
	if err != nil {
		return err
	}
	l.adopted = true
	l.archive.stored.Store(stored)
	l.adoptPolicy(stored, first)
	l.saveMKeys()
	if l.keeper.Latest(keyCoverage) == nil {
		l.keeper.PutValue(keyCoverage, encodeCoverage(l.inheritedCoverage()))
	}
	l.keeper.Put(func() map[string][]byte {
		values, _ := l.server.Export(true)
		values[keyMaster] = encodeMaster(l.archive.self)
		return values
	})
	l.mu.Lock()
	l.news = News{Opened: true, LIDs: stored.lids, Reregister: append(l.news.Reregister, moved...)}
	l.mu.Unlock()
	l.notify()
	return nil
}

// restore brings back the memberships, services and subscriptions that hosts still count on. It returns the members of groups that had to move.
func (l *Ledger) restore(state store.State, stored *records, first bool) ([]mad.GUID, error) {
	s := l.succession
	wanted := stored.shared && stored.master != s.Self
	if first {
		foreign := s.Claim != nil && !s.Claim.Ours
		wanted = s.Predecessor != 0 && !foreign && (stored.shared || stored.master == s.Predecessor)
	}
	if !wanted || stored.master == 0 {
		return nil, nil
	}
	moved, err := l.server.Restore(state.Values)
	if err != nil {
		return nil, errors.Join(store.ErrCorrupt, err)
	}
	if first && stored.master == s.Predecessor && (s.Predecessor == s.Self || s.StoreIsCurrent) {
		l.inherited.Store(&stored.covered)
	}
	if len(moved) > 0 {
		l.keeper.PutValue(keyCoverage, encodeCoverage(nil))
	}
	return moved, nil
}

func (l *Ledger) tried(err error) {
	if errors.Is(err, store.ErrStaleEpoch) {
		l.unconfirm(isolation.ErrStoreUnread) // the master that took the epoch may have changed the policy
	}
	l.archive.audience.StoreTried(err)
	if err == nil && l.keeper.Lag() == 0 {
		l.ahead.Store(false)
	}
	l.notify()
}

// SaveLIDs stores the LIDs of the ports that are or were present.
func (l *Ledger) SaveLIDs(memory lids.Memory) { l.keeper.PutValue(keyLIDs, encodeLIDs(memory)) }

// SaveCoverage must come before subnet administration drops the ports that have left.
func (l *Ledger) SaveCoverage(covered Coverage) {
	if value := encodeCoverage(covered); !bytes.Equal(value, l.keeper.Latest(keyCoverage)) {
		l.keeper.PutValue(keyCoverage, value)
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

// SaveMKeys stores the wanted M_Key and the latest ones before it, and waits a while for that.
func (l *Ledger) SaveMKeys(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, keeper.Limit)
	defer cancel()
	_ = l.saveMKeys().Wait(limited) // a key that is not stored is a warning
}

func (l *Ledger) saveMKeys() *keeper.Commit {
	keys := slices.DeleteFunc(l.archive.MKeys(), func(key mad.Key) bool { return key == 0 })
	if len(keys) == 0 {
		return l.keeper.PutValue(keyMKeys, nil)
	}
	return l.keeper.PutValue(keyMKeys, encodeMKeys(keys[:min(len(keys), KeptMKeys)]))
}

// MKeyStored reports whether a restart would know the wanted M_Key.
func (l *Ledger) MKeyStored() bool {
	key := l.archive.config().M
	return key == 0 || l.rehearsing || bytes.HasPrefix(l.keeper.Saved(keyMKeys), encodeMKeys([]mad.Key{key}))
}

// saveRegistrations stores what hosts register before they are told that it holds. If
// the Store fails or is slow they are told all the same, and a successor asks them to register again.
func (l *Ledger) saveRegistrations() {
	for {
		select {
		case <-l.server.Unsaved():
		case <-l.ctx.Done():
			return
		}
		var mark saserver.Mark
		saved := l.keeper.Put(func() (values map[string][]byte) {
			values, mark = l.server.Export(false)
			return values
		})
		if !l.awaitSaved(saved) || l.awaitLease(l.ctx) != nil {
			return
		}
		l.server.Release(mark)
	}
}

// awaitSaved waits for a commit, or until the standbys have had time to hear that the Store
// is behind. A master that is fenced off waits on, for its successor has read the Store already.
func (l *Ledger) awaitSaved(saved *keeper.Commit) bool {
	for l.ctx.Err() == nil {
		left := holdLimit - l.keeper.Lag()
		if errors.Is(l.keeper.Failure(), store.ErrStaleEpoch) {
			left = keeper.Retry
		}
		if left <= 0 {
			return true
		}
		limited, cancel := context.WithTimeout(l.ctx, left)
		err := saved.Wait(limited)
		cancel()
		if err == nil {
			return true
		}
		saved = l.keeper.Put(func() map[string][]byte { return nil })
	}
	return false
}
