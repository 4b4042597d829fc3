package sm

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// storeLimit bounds each call of the Store.
	storeLimit = 5 * time.Second
	// storeRetry also keeps two masters that share a Store from taking its epoch in quick turns.
	storeRetry = time.Second
)

// keeper does a master's Store I/O on a goroutine of its own. What it is given is
// written in order, in as few commits as it can, and is kept until that works.
type keeper struct {
	term *term
	// wake is for new values, and reopened for a request to open the Store again.
	wake, reopened signal
	// since is the time of the oldest value that is not saved, or nil. It changes under mu.
	since atomic.Pointer[time.Time]

	mu       sync.Mutex
	values   map[string][]byte // the latest of each key
	saved    map[string][]byte
	dirty    map[string][]byte
	next     *commit // takes what is dirty
	err      error   // of the latest try
	opening  *commit // ends with the first try under the latest epoch
	openedAt time.Time
	shared   bool
}

// commit is a write that can be waited for.
type commit struct {
	done chan struct{}
	err  error
}

func newCommit() *commit { return &commit{done: make(chan struct{})} }

func (c *commit) end(err error) {
	c.err = err
	close(c.done)
}

func (c *commit) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func newKeeper(t *term) *keeper {
	return &keeper{
		term: t, wake: newSignal(), reopened: newSignal(), next: newCommit(), opening: newCommit(),
		values: map[string][]byte{}, saved: map[string][]byte{}, dirty: map[string][]byte{},
	}
}

// put queues what produce returns. That runs under a lock, so that the values of two callers stay in order.
func (k *keeper) put(produce func() map[string][]byte) *commit {
	k.mu.Lock()
	defer k.mu.Unlock()
	values := produce()
	maps.Copy(k.values, values)
	maps.Copy(k.dirty, values)
	k.since.CompareAndSwap(nil, new(time.Now()))
	k.wake.raise()
	return k.next
}

func (k *keeper) putValue(key string, value []byte) *commit {
	return k.put(func() map[string][]byte { return map[string][]byte{key: value} })
}

// latestValue returns what was put last, saved or not.
func (k *keeper) latestValue(key string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.values[key]
}

// savedValue returns what the Store is known to hold.
func (k *keeper) savedValue(key string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved[key]
}

// failure returns the error of the latest try.
func (k *keeper) failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// lag takes no lock: subnet administration asks for it under its own, which put takes after mu.
func (k *keeper) lag() time.Duration {
	if since := k.since.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// reopen takes a new epoch and reads the Store again, because another master may have written to it.
func (k *keeper) reopen() {
	k.mu.Lock()
	defer k.mu.Unlock()
	select {
	case <-k.opening.done:
		k.opening = newCommit()
	default:
	}
	k.openedAt = time.Now()
	k.reopened.raise()
}

// awaitOpen waits for the Store to be opened, until limit has passed since that was asked for.
func (k *keeper) awaitOpen(ctx context.Context, limit time.Duration) {
	k.mu.Lock()
	opening, deadline := k.opening, k.openedAt.Add(limit)
	k.mu.Unlock()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	_ = opening.wait(ctx) // a failure shows in failure, and as a warning
}

func (k *keeper) run(ctx context.Context) {
	for epoch := Epoch(0); ; {
		var err error
		if epoch == 0 {
			epoch, err = k.open(ctx)
		}
		err = k.flush(ctx, epoch, err)
		if ctx.Err() != nil {
			return
		}
		k.term.storeTried(err)
		wake, timer := k.wake, (<-chan time.Time)(nil)
		switch {
		case errors.Is(err, ErrStaleEpoch):
			epoch, wake, timer = 0, nil, time.After(storeRetry)
		case err != nil:
			wake, timer = nil, time.After(storeRetry)
		case k.shared:
			timer = time.After(storePoll) // only a commit shows that another master has taken the epoch
		}
		select {
		case <-k.reopened:
			epoch = 0
		case <-wake:
		case <-timer:
			k.putValue(keyMaster, encodeMaster(k.term.port.GUID))
		case <-ctx.Done():
			return
		}
	}
}

// open needs the lease, so that a master that has been replaced does not fence its successor off.
func (k *keeper) open(ctx context.Context) (Epoch, error) {
	if err := k.term.lease.wait(ctx); err != nil {
		return 0, err
	}
	select {
	case <-k.reopened: // this serves the request
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	epoch, err := k.term.store.Acquire(ctx)
	if err != nil {
		return 0, err
	}
	state, err := k.term.store.Load(ctx)
	if err == nil {
		err = k.term.adopt(state)
	}
	if err != nil {
		return 0, err
	}
	k.shared = state.Shared
	k.put(func() map[string][]byte { return maps.Clone(k.values) })
	return epoch, nil
}

// flush commits what is dirty, or fails it with err.
func (k *keeper) flush(ctx context.Context, epoch Epoch, err error) error {
	k.mu.Lock()
	changes, ending, started := k.dirty, k.next, time.Now()
	k.dirty, k.next = map[string][]byte{}, newCommit()
	k.mu.Unlock()
	if err == nil && len(changes) > 0 {
		limited, cancel := context.WithTimeout(ctx, storeLimit)
		err = k.term.store.Commit(limited, epoch, changes)
		cancel()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err = err; err != nil {
		maps.Copy(changes, k.dirty)
		k.dirty = changes
	} else if maps.Copy(k.saved, changes); len(k.dirty) == 0 {
		k.since.Store(nil)
	} else {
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
