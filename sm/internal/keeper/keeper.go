// Package keeper keeps a Store equal to a set of values, on a goroutine of its own.
package keeper

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/store"
)

const (
	// Limit bounds each call of the Store.
	Limit = 5 * time.Second
	// Retry also keeps two masters that share a Store from taking its epoch in quick turns.
	Retry = time.Second
	// Poll is the time between two readings, which show a Store that another has taken or put back to a backup.
	Poll = 5 * time.Second

	// keyWriter holds a format byte and the [Serial] of the latest commit. It is never copied to another Store.
	keyWriter = "writer"
)

// Values is the whole content of a Store, with no nil value. It is not modified once it has been passed on.
type Values = map[string][]byte

// Serial names a commit among those of all keepers.
type Serial struct{ Keeper, Number uint64 }

// Read loads a Store. It takes the name of the latest commit out of the values.
func Read(ctx context.Context, from store.Store, limit time.Duration) (store.State, Serial, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	state, err := from.Load(ctx)
	r := codec.NewReader(state.Values[keyWriter])
	r.Fixed(1)
	delete(state.Values, keyWriter)
	return state, Serial{r.Word(), r.Number(math.MaxUint64)}, err
}

// Owner is whom a [Keeper] works for. The keeper's goroutine calls it.
type Owner interface {
	// MayOpen returns nil once the Store's epoch may be taken, which fences off whoever has it.
	MayOpen(ctx context.Context) error
	// Loaded gets each reading of the Store, and is told whether that differs from what the keeper
	// knew. Nothing is written before it has returned, so it can want other values.
	Loaded(state store.State, changed bool) error
	// Tried gets the outcome of each attempt, with the latest commit that has worked.
	Tried(latest Serial, err error)
}

// Keeper writes what is wanted in as few commits as it can, and tries until that works.
type Keeper struct {
	store          store.Store
	owner          Owner
	wake, reopened loop.Signal
	// since is the time of the oldest change that is not saved, or nil. It changes under mu.
	since atomic.Pointer[time.Time]

	mu     sync.Mutex
	wanted Values  // nil until something is
	saved  Values  // nil until the Store has been read
	next   *Commit // takes what is wanted now
	err    error   // of the latest attempt
	// pressing is set if next has something that must not wait, and interrupt ends a commit that has nothing of the kind.
	pressing  bool
	interrupt context.CancelCauseFunc

	// Only the goroutine uses these.
	epoch  store.Epoch
	serial Serial
	// unsure holds the keys of commits that have failed, and may have been applied.
	unsure map[string]bool
}

// Commit is a write that can be waited for.
type Commit struct {
	done chan struct{}
	err  error
}

// Wait returns the outcome of the first attempt at the commit.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// New returns a keeper, which does nothing until [Keeper.Run].
func New(to store.Store, owner Owner) *Keeper {
	return &Keeper{
		store: to, owner: owner, wake: loop.NewSignal(), reopened: loop.NewSignal(),
		next: &Commit{done: make(chan struct{})}, serial: Serial{Keeper: rand.Uint64()}, unsure: map[string]bool{},
	}
}

// Want has the Store hold these values and no others.
func (k *Keeper) Want(values Values) *Commit {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pressing = true
	if k.interrupt != nil {
		k.interrupt(errInterrupted)
		k.interrupt = nil
		k.since.Store(nil)
	}
	return k.want(values)
}

var errInterrupted = errors.New("the commit has given way to another")

// WantIdly is [Keeper.Want] for a commit that gives way to the next one, which then takes its values along.
func (k *Keeper) WantIdly(values Values) *Commit {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.want(values)
}

func (k *Keeper) want(values Values) *Commit {
	k.wanted = values
	k.since.CompareAndSwap(nil, new(time.Now()))
	k.wake.Raise()
	return k.next
}

// Saved returns what the Store is known to hold under a key.
func (k *Keeper) Saved(key string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved[key]
}

// Failure returns the error of the latest attempt.
func (k *Keeper) Failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// Lag tells for how long a change has been waiting. It takes no lock.
func (k *Keeper) Lag() time.Duration {
	if since := k.since.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Reopen takes a new epoch and reads the Store again, because another master may have written to it.
func (k *Keeper) Reopen() { k.reopened.Raise() }

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	poll := time.NewTicker(Poll)
	defer poll.Stop()
	for check := false; ctx.Err() == nil; {
		err := k.attempt(ctx, check)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errInterrupted) {
			check = false
			continue
		}
		k.owner.Tried(k.serial, err)
		wake, retry := k.wake, (<-chan time.Time)(nil)
		if err != nil {
			wake, retry = nil, time.After(Retry)
		}
		if errors.Is(err, store.ErrStaleEpoch) {
			k.epoch = 0
			_ = k.load(ctx) // what the other master has revoked should not wait for the retry
		}
		check = false
		select {
		case <-k.reopened:
			k.epoch = 0
		case <-wake:
		case <-retry:
		case <-poll.C:
			check = true
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) attempt(ctx context.Context, check bool) (err error) {
	switch {
	case k.epoch == 0:
		err = k.open(ctx)
	case check:
		err = k.load(ctx)
	}
	k.mu.Lock()
	wanted, saved, ending, started := k.wanted, k.saved, k.next, time.Now()
	k.next = &Commit{done: make(chan struct{})}
	select {
	case <-k.wake:
	default:
	}
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	if !k.pressing && k.err == nil && err == nil {
		k.interrupt = interrupt
	}
	k.pressing = false
	k.mu.Unlock()
	if err == nil && wanted != nil {
		err = k.commit(ctx, saved, wanted)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	defer close(ending.done)
	k.interrupt, ending.err = nil, err
	if err != nil && errors.Is(context.Cause(ctx), errInterrupted) {
		return errInterrupted
	}
	k.err = err
	if err != nil || wanted == nil {
		return err
	}
	k.saved = wanted
	k.since.Store(&started)
	if len(k.wake) == 0 {
		k.since.Store(nil)
	}
	return nil
}

// open reads the Store even if it cannot be written, since a full disk must not hide the policy.
func (k *Keeper) open(ctx context.Context) error {
	if err := k.owner.MayOpen(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	epoch, unwritable := k.store.Acquire(limited)
	if unwritable == nil {
		k.epoch = epoch
	}
	err := k.load(limited)
	if unwritable != nil {
		err = unwritable
	}
	if err != nil {
		k.epoch = 0
	}
	return err
}

func (k *Keeper) load(ctx context.Context) error {
	state, _, err := Read(ctx, k.store, Limit)
	if err != nil {
		return err
	}
	if err := k.owner.Loaded(state, k.saved == nil || !maps.EqualFunc(state.Values, k.saved, bytes.Equal)); err != nil {
		return err
	}
	k.mu.Lock()
	k.saved = make(Values, len(state.Values))
	maps.Copy(k.saved, state.Values)
	k.mu.Unlock()
	if k.epoch != 0 && state.Epoch != k.epoch {
		return store.ErrStaleEpoch
	}
	return nil
}

func (k *Keeper) commit(ctx context.Context, saved, wanted Values) error {
	changes := map[string][]byte{}
	for key, value := range wanted {
		if old, found := saved[key]; !found || !bytes.Equal(old, value) {
			changes[key] = value
		}
	}
	for key := range saved {
		if wanted[key] == nil {
			changes[key] = nil
		}
	}
	for key := range k.unsure {
		changes[key] = wanted[key]
	}
	if len(changes) == 0 && k.serial.Number > 0 {
		return nil
	}
	for key := range changes {
		k.unsure[key] = true
	}
	w := codec.Writer{Bytes: []byte{1}}
	w.Word(k.serial.Keeper)
	w.Number(k.serial.Number + 1)
	changes[keyWriter] = w.Bytes
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	if err := k.store.Commit(ctx, k.epoch, changes); err != nil {
		return err
	}
	k.serial.Number++
	clear(k.unsure)
	return nil
}
