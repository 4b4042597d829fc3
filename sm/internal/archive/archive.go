// Package archive is one manager's copy of the stored state, in every role.
//
// A master puts its values here for others to ask about. A standby gets them from its master,
// and writes them to its own Store unless that is shared. The next term starts from them.
package archive

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/store"
)

// KeyUnsaved names a value that a master copies to its standbys, and never stores, while its Store lacks something that it has acknowledged.
const KeyUnsaved = "unsaved"

// Config sets an [Archive] up.
type Config struct {
	Store store.Store
	File  *policy.File
	// Check refuses values that this version cannot read.
	Check func(keeper.Values) error
	// Master returns the port of the master that this manager follows, or 0.
	Master func() mad.GUID
	// Changed is called, with no lock held, when a standby's contents or file have changed.
	Changed func()
	// StoreTried gets the outcome of each use of the Store.
	StoreTried func(error)
}

// Contents is a copy at one moment. Nothing in it is modified.
type Contents struct {
	// Values lacks those of the policy.
	Values keeper.Values
	Policy *policy.Stored
	File   *policy.File
	// Read is set once the Store has been read, and Shared then tells whether all managers use it.
	Read, Shared bool
}

// All returns the values with those of the policy.
func (c Contents) All() keeper.Values {
	all := c.Policy.Values()
	maps.Copy(all, c.Values)
	return all
}

// Lease is a master's promise that this copy lacks nothing that the master has acknowledged.
type Lease struct {
	Master mad.GUID
	Until  time.Time
	// Withheld names values that the promise does not cover.
	Withheld []string
	// Unsaved is set if the master's Store lacks something.
	Unsaved bool
}

// Archive is safe for concurrent use.
type Archive struct {
	config Config

	mu         sync.Mutex
	contents   Contents
	loaded     keeper.Values // as the Store was last read
	generation uint64
	lease      Lease
	unsaved    bool
	// asked is set once a master has asked for the copy, since the manager was last master itself.
	asked bool
	// term is the master's term that writes here, or 0.
	term, terms int
	// standby is set while this manager stands by.
	standby *standby
}

// New returns an empty archive.
func New(config Config) *Archive {
	return &Archive{config: config, contents: Contents{Values: keeper.Values{}, Policy: policy.Encode(policy.New()), File: config.File}}
}

// Contents returns the copy as it is now.
func (a *Archive) Contents() Contents {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.contents
}

// SetFile takes the manager's file after a reload.
func (a *Archive) SetFile(file *policy.File) {
	a.mu.Lock()
	if a.contents.File.Digest() != file.Digest() {
		a.contents.File = file
		a.generation++
	}
	a.mu.Unlock()
	a.config.Changed()
}

// Load reads the Store, for a manager that is not master.
func (a *Archive) Load(ctx context.Context, limit time.Duration) error {
	state, _, err := keeper.Read(ctx, a.config.Store, limit)
	if err == nil {
		err = a.take(state)
	}
	if ctx.Err() != nil {
		return nil
	}
	a.config.StoreTried(err)
	return err
}

// take merges what the Store holds. Apart from the policy, a Store of this manager's own has nothing later than what a master has sent.
func (a *Archive) take(state store.State) error {
	a.mu.Lock()
	before, same := a.contents, a.loaded != nil && maps.EqualFunc(a.loaded, state.Values, bytes.Equal)
	a.mu.Unlock()
	if same {
		return nil
	}
	stored, err := policy.Decode(state.Values, before.File)
	if err == nil {
		err = a.config.Check(state.Values)
	}
	if err != nil {
		return err
	}
	defer a.config.Changed()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.term != 0 {
		return nil
	}
	c, values := &a.contents, With(nil, state.Values)
	if !state.Shared {
		maps.Copy(values, c.Values)
	}
	a.loaded, c.Values, c.Read, c.Shared = state.Values, values, true, state.Shared
	was := c.Policy
	switch {
	case was.Migrated() || len(was.Revision()) == 0:
		c.Policy = stored
	case !stored.Migrated() && !was.Revision().Covers(stored.Revision()):
		c.Policy = was.Next(was.Merge(stored.State))
	}
	if c.Policy != was || !before.Read {
		a.generation++
	}
	return nil
}

// With returns values after changes, in which nil deletes. It leaves out the policy and [KeyUnsaved].
func With(values keeper.Values, changes map[string][]byte) keeper.Values {
	next := make(keeper.Values, len(values))
	maps.Copy(next, values)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(key string, value []byte) bool { return value == nil || key == KeyUnsaved || policy.IsKey(key) })
	return next
}

// Term is a master's hold on the archive.
type Term struct {
	archive *Archive
	number  int
}

// Lead begins a term. It returns the copy that the term starts from, and the lease if that still runs.
func (a *Archive) Lead() (Term, Contents, Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lease := a.lease
	if !time.Now().Before(lease.Until) {
		lease = Lease{}
	}
	a.terms++
	a.asked = false
	a.term, a.lease, a.standby, a.loaded = a.terms, Lease{}, nil, nil
	a.generation++
	return Term{a, a.term}, a.contents, lease
}

// Set replaces the copy, all but its file, unless the manager has had another role since.
func (t Term) Set(contents Contents) {
	a := t.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.term == t.number {
		contents.File = a.contents.File
		a.contents = contents
		a.generation++
	}
}

// IsFilling reports whether a master has begun to talk to this manager, and has yet to send it the state that its own Store lacks.
func (a *Archive) IsFilling() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked && a.lease.Master == 0 && !a.contents.Shared
}

// Describe implements [replica.Copy].
func (a *Archive) Describe(master mad.GUID) (replica.Description, map[string][]byte) {
	follows := a.config.Master() == master
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked = true
	if a.lease.Master != master {
		a.lease = Lease{} // the one who asks may acknowledge changes from now on
	}
	c := a.contents
	values := c.All()
	if a.unsaved {
		values[KeyUnsaved] = []byte{}
	}
	return replica.Description{
		Follows: follows && a.standby != nil, Shared: c.Shared, Unread: !c.Read, Migrated: c.Policy.Migrated(),
		File: c.File.Digest(), Revision: c.Policy.Revision(), Generation: a.generation,
	}, values
}

// Apply implements [replica.Copy]. It gives this manager's own Store a moment to take the update.
func (a *Archive) Apply(master mad.GUID, update *replica.Update) (uint64, bool) {
	next, err := a.policyAfter(update.Changes)
	follows := a.config.Master() == master
	a.mu.Lock()
	standby, current := a.standby, update.Generation == a.generation
	if err != nil || !follows || standby == nil || !current {
		a.mu.Unlock()
		if err != nil && current {
			a.config.StoreTried(err)
		}
		return 0, false
	}
	if len(update.Changes) > 0 {
		a.contents.Values, a.contents.Policy = With(a.contents.Values, update.Changes), next
	}
	if value, changed := update.Changes[KeyUnsaved]; changed {
		a.unsaved = value != nil
	}
	a.generation++
	a.lease = Lease{master, update.Until, update.Withheld, a.unsaved}
	generation, saving := a.generation, standby.keep(a.contents, update)
	a.mu.Unlock()
	if len(update.Changes) > 0 {
		a.config.Changed()
	}
	standby.await(saving)
	return generation, true
}

// policyAfter checks changes, and returns the policy after them.
func (a *Archive) policyAfter(changes map[string][]byte) (*policy.Stored, error) {
	c := a.Contents()
	if err := a.config.Check(With(nil, changes)); err != nil {
		return nil, err
	}
	if !c.Policy.Migrated() && !slices.ContainsFunc(slices.Collect(maps.Keys(changes)), policy.IsKey) {
		return c.Policy, nil
	}
	values := c.Policy.Values()
	maps.Copy(values, changes)
	return policy.Decode(values, c.File)
}
