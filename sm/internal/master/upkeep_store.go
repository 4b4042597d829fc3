package master

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/ledger"
)

// The manager's own drains and the hosts' places can change all the time, and are stored no more often than this.
const automaticSavePause, seatsSavePause = 5 * time.Second, 30 * time.Second

// upkeepStore carries the drains, the disabled ports and the hosts' places from one term to the next.
type upkeepStore struct {
	core    *Core
	ledger  *ledger.Ledger
	drainer *drainer
	router  *router

	// stored is what was last loaded or saved, and the next three tell what that stands for.
	stored                      ledger.Upkeep
	revision, automaticRevision uint64
	seated                      *desired.Routes
	automaticDue, seatsDue      time.Time
}

// load takes in what has changed in the manager's copy of the Store, and leaves this term's own changes as they are.
func (s *upkeepStore) load() {
	d, stored := s.drainer, s.core.Archive.Upkeep()
	saved, automaticSaved := s.revision == d.revision, s.automaticRevision == d.automaticRevision
	former := drains.Set{}
	for _, drain := range slices.Concat(s.stored.Requested, s.stored.Automatic) {
		former[drain.Key] = drain
	}
	for _, drain := range slices.Concat(stored.Requested, stored.Automatic) {
		if was, known := former[drain.Key]; !known || !was.Equal(&drain) {
			d.put(drain)
		}
		delete(former, drain.Key)
	}
	d.take(func(drain *drains.Drain) bool {
		_, dropped := former[drain.Key]
		return dropped
	})
	if saved {
		s.revision = d.revision
	}
	if automaticSaved {
		s.automaticRevision = d.automaticRevision
	}
	s.router.storedSeats, stored.Seats = stored.Seats, nil
	s.stored = stored
	d.reconfigure()
}

func (s *upkeepStore) advance() {
	if !s.stored.Read {
		return
	}
	l, r := s.core.loop, s.router
	if s.revision != s.drainer.revision {
		s.saveRequested()
	}
	if s.automaticRevision != s.drainer.automaticRevision && l.Reached(s.automaticDue) {
		s.saveAutomatic()
	}
	if r.routes != s.seated && r.isFinal() && r.storedSeats == nil && l.Reached(s.seatsDue) {
		s.seated, s.seatsDue = r.routes, l.Now().Add(seatsSavePause)
		s.ledger.SaveSeats(r.seats)
	}
}

// saveNow is for a caller who waits. It returns nil if the Store has never been read, so that nothing can be saved yet.
func (s *upkeepStore) saveNow() *ledger.Saving {
	if !s.stored.Read {
		return nil
	}
	if s.automaticRevision != s.drainer.automaticRevision {
		s.saveAutomatic()
	}
	return new(s.saveRequested())
}

func (s *upkeepStore) saveRequested() ledger.Saving {
	s.revision, s.stored.Requested = s.drainer.revision, slices.DeleteFunc(s.drainer.set.List(), drains.Drain.IsAutomatic)
	return s.ledger.SaveRequested(s.stored.Requested)
}

func (s *upkeepStore) saveAutomatic() {
	s.automaticRevision, s.automaticDue = s.drainer.automaticRevision, s.core.loop.Now().Add(automaticSavePause)
	s.stored.Automatic = s.ledger.SaveAutomatic(slices.DeleteFunc(s.drainer.set.List(), func(d drains.Drain) bool { return !d.IsAutomatic() }))
}
