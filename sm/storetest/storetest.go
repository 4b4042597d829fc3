// Package storetest checks that an implementation of [store.Store] keeps the
// promises on which a takeover depends.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ibkit/ibkit/sm/store"
)

// Open returns another client of one store, as a further manager would get. It may return the same one each time.
type Open func() store.Store

// Options adapts the suite to a store. The zero value suits one that never fails.
type Options struct {
	// RetryFor is how long an operation is repeated after an error other than
	// [store.ErrStaleEpoch]. Set it to run the suite while injecting faults.
	RetryFor time.Duration
}

// Run runs the suite with the zero Options.
func Run(t *testing.T, create func(t *testing.T) Open) {
	t.Helper()
	Options{}.Run(t, create)
}

// Run runs each check as a subtest, for which create makes a new, empty store.
func (o Options) Run(t *testing.T, create func(t *testing.T) Open) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			if err := check.run(&subject{ctx: t.Context(), open: create(t), retryFor: o.RetryFor}); err != nil {
				t.Error(err)
			}
		})
	}
}

type values = map[string][]byte

// subject is the store under test.
type subject struct {
	ctx      context.Context
	open     Open
	retryFor time.Duration
}

// client repeats operations as [Options.RetryFor] allows.
type client struct {
	*subject
	store store.Store
}

func (s *subject) client() client { return client{s, s.open()} }

func (c client) retry(operation func(context.Context) error) error {
	// An operation that waits for another client would otherwise hang the test.
	const limit = time.Minute
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		err := operation(ctx)
		cancel()
		if err == nil || errors.Is(err, store.ErrStaleEpoch) || time.Since(start) >= c.retryFor {
			return err
		}
	}
}

func (c client) load() (state store.State, err error) {
	err = c.retry(func(ctx context.Context) error {
		state, err = c.store.Load(ctx)
		return err
	})
	return state, labelled("Load", err)
}

func (c client) acquire() (epoch store.Epoch, err error) {
	err = c.retry(func(ctx context.Context) error {
		epoch, err = c.store.Acquire(ctx)
		return err
	})
	return epoch, labelled("Acquire", err)
}

func (c client) commit(epoch store.Epoch, changes values) error {
	return labelled("Commit", c.retry(func(ctx context.Context) error { return c.store.Commit(ctx, epoch, changes) }))
}

// takeAndCommit takes an epoch and commits under it.
func (c client) takeAndCommit(changes values) (store.Epoch, error) {
	epoch, err := c.acquire()
	if err != nil {
		return 0, err
	}
	return epoch, c.commit(epoch, changes)
}

// expect fails unless the store is at an epoch and holds just the wanted values.
func (c client) expect(epoch store.Epoch, want values) error {
	state, err := c.load()
	if err != nil {
		return err
	}
	if state.Epoch != epoch {
		return fmt.Errorf("a load gives epoch %d, want %d", state.Epoch, epoch)
	}
	for _, key := range slices.Sorted(maps.Keys(state.Values)) {
		got := state.Values[key]
		if wanted, ok := want[key]; !ok || got == nil || !bytes.Equal(got, wanted) {
			return fmt.Errorf("a load gives %q as %s, want %s", key, describe(got), describe(wanted))
		}
	}
	for key := range want {
		if _, ok := state.Values[key]; !ok {
			return fmt.Errorf("a load lacks %q", key)
		}
	}
	return nil
}

func labelled(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}

func describe(value []byte) string {
	if value == nil {
		return "nil"
	}
	return fmt.Sprintf("%d bytes (%.20q)", len(value), value)
}
