package archive

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/store"
)

// saveWait is how long a master is kept waiting for a standby's Store. After that the update is acknowledged from memory.
const saveWait = 150 * time.Millisecond

// errMastersStore is the case of managers that have one Store, and were not told so.
var errMastersStore = errors.New("the store is the master's")

// standby writes what a master sends to a Store of this manager's own.
type standby struct {
	archive *Archive
	ctx     context.Context
	keeper  *keeper.Keeper
	// updated is closed by the first update that is to be stored.
	updated chan struct{}
	started bool // the archive's lock guards it
	masters atomic.Pointer[replica.Commit]
}

// StandBy takes updates from the master, and reads the Store from time to time, until ctx ends.
func (a *Archive) StandBy(ctx context.Context) {
	s := &standby{archive: a, ctx: ctx, updated: make(chan struct{})}
	s.keeper = keeper.New(a.config.Store, s)
	a.mu.Lock()
	if ctx.Err() == nil {
		a.standby, a.term = s, 0
	}
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.standby == s {
			a.standby = nil
		}
	}()
	// A Store of its own has been read before, and an update must not wait for another reading.
	if c := a.Contents(); !c.Read || c.Shared {
		_ = a.Load(ctx, keeper.Poll) // shown as a warning
	}
	for ctx.Err() == nil {
		select {
		case <-s.updated:
			s.keeper.Run(ctx)
		case <-time.After(keeper.Poll):
			_ = a.Load(ctx, keeper.Poll)
		case <-ctx.Done():
		}
	}
}

// keep needs the archive's lock. It returns nil if there is nothing to store.
func (s *standby) keep(c Contents, update *replica.Update) *keeper.Commit {
	s.masters.Store(&update.Commit)
	if !c.Read || c.Shared || s.started && len(update.Changes) == 0 {
		return nil
	}
	if !s.started {
		s.started = true
		close(s.updated)
	}
	return s.keeper.Want(c.All())
}

func (s *standby) await(saving *keeper.Commit) {
	if saving == nil || s.keeper.Failure() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, saveWait-s.keeper.Lag())
	defer cancel()
	_ = saving.Wait(ctx) // shown as a warning
}

// MayOpen implements [keeper.Owner]. To take the epoch of the master's Store would fence the master off.
func (s *standby) MayOpen(ctx context.Context) error {
	masters := s.masters.Load()
	_, latest, err := keeper.Read(ctx, s.archive.config.Store, keeper.Limit)
	if err == nil && masters.Term != 0 && latest.Keeper == masters.Term && latest.Number >= masters.Serial {
		return errMastersStore
	}
	return err
}

// Loaded implements [keeper.Owner].
func (s *standby) Loaded(store.State, bool) error { return nil }

// Tried implements [keeper.Owner].
func (s *standby) Tried(_ keeper.Serial, err error) {
	if errors.Is(err, errMastersStore) {
		err = nil
	}
	s.archive.config.StoreTried(err)
}
