package pkey

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/pkeys"
	"github.com/ibkit/ibkit/topology"
)

var errKeysLost = errors.New("the P_Key table is no longer what was written")

// table is the record of one port's P_Key table.
type table struct {
	// seen is the table as it was last read or written. Subnet administration reads it.
	seen atomic.Pointer[[]mad.PKey]
	// known says that seen is what the port holds, and readInTerm that it has been so under this master.
	known, readInTerm bool
	// attempted holds keys that may or may not have been written.
	attempted []mad.PKey
	// sending is the table after the Set that is under way, or nil.
	sending []mad.PKey
	// partial holds the blocks of a reading that is under way.
	partial []mad.PKey

	auditing   bool
	auditClass dispatch.Class
	// target is the table to write next, or nil.
	target   []mad.PKey
	overflow []mad.PKey
	// rechecked is set once the table has been seen to be still there after the link was armed.
	rechecked bool
}

func (t *table) keys() pkeys.Table {
	if seen := t.seen.Load(); seen != nil {
		return *seen
	}
	return nil
}

// keeps reports whether the table has a key, and is not about to lose it.
func (t *table) keeps(key mad.PKey) bool {
	return slices.Contains(t.keys(), key) && (t.sending == nil || slices.Contains(t.sending, key))
}

func (t *table) setKeys(keys []mad.PKey) {
	if !slices.Equal(keys, t.keys()) {
		t.seen.Store(&keys)
	}
	t.known, t.readInTerm, t.attempted, t.sending, t.partial = true, true, nil, nil, nil
}

// commonTables lets the many ports that hold the same keys share one copy of them.
type commonTables map[int][]mad.PKey // the latest of each size

func (c commonTables) share(keys []mad.PKey) []mad.PKey {
	if !slices.Equal(keys, c[len(keys)]) {
		c[len(keys)] = keys
	}
	return c[len(keys)]
}

// site is where a table lies: at a physical port or at a virtual one.
type site struct {
	capacity int
	// first is the modifier of block 0, and step what each further block adds.
	first, step uint32
	virtual     bool
}

func siteOf(port *topology.Port) site {
	return site{capacity: pkeys.Size(port), first: pkeys.Modifier(port, 0), step: 1}
}

func (s site) job(set bool, block int, keys *mad.PKeyTable, done func(error) error) dispatch.Job {
	job := dispatch.Job{Set: set, Attribute: keys, Modifier: s.first + uint32(block)*s.step, Done: done}
	if s.virtual {
		job.Attribute = (*mad.VPortPKeyTable)(keys)
	}
	return job
}

// read reads the next block. When the table is complete, done is told whether it differs from the record.
func (t *table) read(at site, common commonTables, done func(differs bool)) dispatch.Job {
	capacity, got := at.capacity, new(mad.PKeyTable)
	have := len(t.partial)
	return at.job(false, have/mad.PKeysPerBlock, got, func(err error) error {
		if err != nil || len(t.partial) != have {
			return err
		}
		t.partial = append(slices.Grow(t.partial, capacity-len(t.partial)), got.Keys[:min(mad.PKeysPerBlock, capacity-len(t.partial))]...)
		if len(t.partial) == capacity {
			differs := !t.known || !t.keys().Equal(t.partial)
			t.setKeys(common.share(t.partial))
			t.auditing = false
			done(differs)
		}
		return nil
	})
}

// write writes the first block in which the target differs.
func (t *table) write(at site, done func()) dispatch.Job {
	held := t.keys()
	step, differs := held.NextStep(t.target)
	if !differs {
		// The port has been read since the target was set. Writing what it holds has the target reviewed.
		step = pkeys.Step{Keys: held[:min(len(held), mad.PKeysPerBlock)], After: held}
	}
	t.attempted, t.sending, t.partial = slices.Concat(t.attempted, step.Keys), step.After, nil
	sent := step.Request()
	return at.job(true, step.Block, sent, func(err error) error {
		if err == nil {
			err = step.Check(sent)
		}
		if err == nil {
			t.setKeys(step.After)
		} else {
			t.known = false
		}
		done()
		return err
	})
}

// needsRecheck reports whether a reboot could be told from the first block. A node that reboots just before it is armed
// is a full member of the default partition again. One that reboots later refuses to become Active.
func (t *table) needsRecheck() bool {
	first := t.keys()[:min(len(t.keys()), mad.PKeysPerBlock)]
	return !t.rechecked && len(first) > 0 && (first[0] != mad.DefaultPKey.Full() || slices.ContainsFunc(first[1:], mad.PKey.IsValid))
}

func (t *table) recheck(port *topology.Port, done func()) dispatch.Job {
	got, wanted := new(mad.PKeyTable), t.keys()[:min(len(t.keys()), mad.PKeysPerBlock)]
	return siteOf(port).job(false, 0, got, func(err error) error {
		if err == nil {
			t.rechecked = wanted.Equal(got.Keys[:len(wanted)])
			t.known = t.rechecked
			done()
		}
		return err
	})
}
