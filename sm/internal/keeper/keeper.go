// Package keeper does a master's Store I/O on a goroutine of its own, so that a slow Store holds nothing up.
package keeper

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/store"
)

const (
	// Poll is how often a manager looks whether another has written to a shared Store.
	Poll = 5 * time.Second
	// Limit bounds each call of the Store.
	Limit = 5 * time.Second
	// Retry also keeps two masters that share a Store from taking its epoch in quick turns.
	Retry = time.Second
)

// Owner is whose values a [Keeper] keeps. Its methods are called on the keeper's goroutine.
type Owner interface {
	// AwaitLease returns once this manager may write.
	AwaitLease(context.Context) error
	// Adopt takes in what the Store holds under a new epoch.
	Adopt(store.State) error
	// Tried follows each try to open the Store or to commit.
	Tried(error)
	// Touch puts some value, since only a commit shows that another master has taken the epoch.
	Touch()
}

// Keeper writes what it is given in order, in as few commits as it can, and keeps it until that works.
type Keeper struct {
	store store.Store
	owner Owner
	// wake is for new values, and reopened for a request to open the Store again.
	wake, reopened loop.Signal
	// since is the time of the oldest value that is not saved, or nil. It changes under mu.
	since atomic.Pointer[time.Time]

	mu       sync.Mutex
	values   map[string][]byte // the latest of each key
	saved    map[string][]byte
	dirty    map[string][]byte
	next     *Commit // takes what is dirty
	err      error   // of the latest try
	opening  *Commit // ends with the first try under the latest epoch
	openedAt time.Time
	shared   bool
}

// Commit is a write that can be waited for.
type Commit struct {
	done chan struct{}
	err  error
}

func newCommit() *Commit { return &Commit{done: make(chan struct{})} }

func (c *Commit) end(err error) {
	c.err = err
	close(c.done)
}

// Wait returns the outcome of the write.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// New returns a keeper that has not been started.
func New(s store.Store, owner Owner) *Keeper {
	return &Keeper{
		store: s, owner: owner, wake: loop.NewSignal(), reopened: loop.NewSignal(), next: newCommit(), opening: newCommit(),
		values: map[string][]byte{}, saved: map[string][]byte{}, dirty: map[string][]byte{},
	}
}

// Put queues what produce returns. That runs under a lock, so that the values of two callers stay in order.
func (k *Keeper) Put(produce func() map[string][]byte) *Commit {
	k.mu.Lock()
	defer k.mu.Unlock()
	values := produce()
	maps.Copy(k.values, values)
	maps.Copy(k.dirty, values)
	k.since.CompareAndSwap(nil, new(time.Now()))
	k.wake.Raise()
	return k.next
}

// PutValue queues one value. A nil one deletes its key.
func (k *Keeper) PutValue(key string, value []byte) *Commit {
	return k.Put(func() map[string][]byte { return map[string][]byte{key: value} })
}

// Latest returns what was put last, saved or not.
func (k *Keeper) Latest(key string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.values[key]
}

// Saved returns what the Store is known to hold.
func (k *Keeper) Saved(key string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved[key]
}

// Failure returns the error of the latest try.
func (k *Keeper) Failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// Lag returns how long the oldest value that is not saved has waited. It takes no lock:
// subnet administration asks for it under its own, which Put takes after mu.
func (k *Keeper) Lag() time.Duration {
	if since := k.since.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Reopen takes a new epoch and reads the Store again, because another master may have written to it.
func (k *Keeper) Reopen() {
	k.mu.Lock()
	defer k.mu.Unlock()
	select {
	case <-k.opening.done:
		k.opening = newCommit()
	default:
	}
	k.openedAt = time.Now()
	k.reopened.Raise()
}

// Opening returns a channel that is closed once the latest Reopen has worked or failed, and when that was asked for.
func (k *Keeper) Opening() (done <-chan struct{}, since time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.opening.done, k.openedAt
}

// Run keeps the values until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for epoch := store.Epoch(0); ; {
		var err error
		if epoch == 0 {
			epoch, err = k.open(ctx)
		}
		err = k.flush(ctx, epoch, err)
		if ctx.Err() != nil {
			return
		}
		k.owner.Tried(err)
		wake, timer := k.wake, (<-chan time.Time)(nil)
		switch {
		case errors.Is(err, store.ErrStaleEpoch):
			epoch, wake, timer = 0, nil, time.After(Retry)
		case err != nil:
			wake, timer = nil, time.After(Retry)
		case k.shared:
			timer = time.After(Poll)
		}
		select {
		case <-k.reopened:
			epoch = 0
		case <-wake:
		case <-timer:
			k.owner.Touch()
		case <-ctx.Done():
			return
		}
	}
}

// open needs the lease, so that a master that has been replaced does not fence its successor off.
func (k *Keeper) open(ctx context.Context) (store.Epoch, error) {
	if err := k.owner.AwaitLease(ctx); err != nil {
		return 0, err
	}
	select {
	case <-k.reopened: // this serves the request
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	epoch, err := k.store.Acquire(ctx)
	if err != nil {
		return 0, err
	}
	state, err := k.store.Load(ctx)
	if err == nil {
		err = k.owner.Adopt(state)
	}
	if err != nil {
		return 0, err
	}
	k.shared = state.Shared
	k.Put(func() map[string][]byte { return maps.Clone(k.values) })
	return epoch, nil
}

// flush commits what is dirty, or fails it with err.
func (k *Keeper) flush(ctx context.Context, epoch store.Epoch, err error) error {
	k.mu.Lock()
	changes, ending, started := k.dirty, k.next, time.Now()
	k.dirty, k.next = map[string][]byte{}, newCommit()
	k.mu.Unlock()
	if err == nil && len(changes) > 0 {
		limited, cancel := context.WithTimeout(ctx, Limit)
		err = k.store.Commit(limited, epoch, changes)
		cancel()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
	switch {
	case err != nil:
		maps.Copy(changes, k.dirty)
		k.dirty = changes
	case len(k.dirty) == 0:
		maps.Copy(k.saved, changes)
		k.since.Store(nil)
	default:
		maps.Copy(k.saved, changes)
		k.since.Store(&started)
	}
	ending.end(err)
	select {
	case <-k.opening.done:
	default:
		if len(k.reopened) == 0 {
			k.opening.end(err)
		}
	}
	return err
}
