// Package store keeps the state of a subnet manager from one run to the next: the [Store]
// interface, and its implementations in memory and in a directory.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
)

// Epoch numbers the terms of the masters that have written to a [Store]. The first is 1.
type Epoch uint64

// ErrStaleEpoch is the error of a commit under any epoch but the latest one acquired.
var ErrStaleEpoch = errors.New("the epoch is not the store's latest")

// Store keeps what the fabric cannot tell a successor: the partition policy,
// the LIDs of absent hosts, memberships, services and subscriptions. Keys are
// short ASCII names, such as "policy" or "sa-07", and values are opaque.
//
// A Store never decides who is master; it only fences off the former ones.
// Its methods are safe for concurrent use, return when their context ends, and
// share no memory with the caller. Package storetest checks an implementation.
type Store interface {
	// Load returns the whole state, as one commit left it.
	Load(ctx context.Context) (State, error)
	// Acquire takes an epoch above all earlier ones. It does not wait for
	// their holders, which may be frozen, and it changes no value.
	Acquire(ctx context.Context) (Epoch, error)
	// Commit applies all of the changes or none, whatever their size. A nil
	// value deletes its key. Once a later epoch has been acquired, it changes
	// nothing and fails with [ErrStaleEpoch]. After any other error the
	// changes may or may not have been applied, and may be committed again.
	Commit(ctx context.Context, epoch Epoch, changes map[string][]byte) error
}

// State is the content of a [Store].
type State struct {
	// Epoch is the latest one acquired, or 0 in a new store.
	Epoch Epoch
	// Values holds no nil value.
	Values map[string][]byte
	// Shared says that every manager of the subnet uses this same store, so
	// that no other can hold a later state.
	Shared bool
}

// Memory is a [Store] that lasts as long as the process. The zero value is empty and ready for use.
type Memory struct {
	// Shared is reported as [State.Shared]. Set it before the first use
	// when all the managers of a subnet are given this store.
	Shared bool

	mu     sync.Mutex
	epoch  Epoch
	values map[string][]byte
}

// Load implements [Store].
func (s *Memory) Load(ctx context.Context) (State, error) {
	if err := ctx.Err(); err != nil {
		return State{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	values := make(map[string][]byte, len(s.values))
	for key, value := range s.values {
		values[key] = bytes.Clone(value)
	}
	return State{Epoch: s.epoch, Values: values, Shared: s.Shared}, nil
}

// Acquire implements [Store].
func (s *Memory) Acquire(ctx context.Context) (Epoch, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	return s.epoch, nil
}

// Commit implements [Store].
func (s *Memory) Commit(ctx context.Context, epoch Epoch, changes map[string][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := checkEpoch(epoch, s.epoch); err != nil {
		return err
	}
	if s.values == nil {
		s.values = map[string][]byte{}
	}
	for key, value := range changes {
		if value == nil {
			delete(s.values, key)
		} else {
			s.values[key] = bytes.Clone(value)
		}
	}
	return nil
}

func checkEpoch(held, latest Epoch) error {
	if held == 0 || held != latest {
		return fmt.Errorf("commit under epoch %d to a store at epoch %d: %w", held, latest, ErrStaleEpoch)
	}
	return nil
}
