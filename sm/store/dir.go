package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// Dir is a [Store] in a directory. A crash or a full disk at any point of
// a commit leaves the old state or the new one. Files are checksummed, and only
// their owner can read them, since they hold keys.
//
// Several processes may use one directory. They take no lock, so a frozen one
// holds nobody up. The file system must support hard links.
//
// A directory that has held a state and has lost it does not open. One that loses it
// while it is open reads as empty, so that a running manager can write its state back.
type Dir struct {
	// Shared is reported as [State.Shared]. Set it before the first use
	// when all the managers of a subnet are given this directory.
	Shared bool

	dir string
	// writing spares this process's writers from losing races to each other.
	writing sync.Mutex
	// opened is set once the directory has been found whole.
	opened atomic.Bool
	// beforeStep lets tests stop or fail each change to the disk.
	beforeStep func() error
}

// Values above this size have a file of their own, which commits to other keys do not touch.
const inlineLimit = 512

// errRaced says that another writer got in first, so the operation starts again.
var errRaced = errors.New("the store has changed")

// OpenDir opens the store in dir, which it creates if need be. It fails
// with [ErrCorrupt] or [ErrTooNew] if it cannot trust what is there.
func OpenDir(dir string) (*Dir, error) {
	if dir == "" {
		return nil, errors.New("open the store: no directory named")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeDir(filepath.Join(dir, valuesDir))
	}
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	s := &Dir{dir: dir, beforeStep: func() error { return nil }}
	if _, err := s.Load(context.Background()); err != nil {
		return nil, err
	}
	s.opened.Store(true)
	return s, nil
}

// Load implements [Store].
func (s *Dir) Load(ctx context.Context) (State, error) {
	var state State
	err := s.withLatest(ctx, func(m *manifest) error {
		state = State{Epoch: m.Epoch, Values: make(map[string][]byte, len(m.Values)), Shared: s.Shared}
		for key, entry := range m.Values {
			value, err := s.readValue(m, entry)
			if err != nil {
				return err
			}
			state.Values[key] = value
		}
		return nil
	})
	if err != nil {
		return State{}, fmt.Errorf("load the store: %w", err)
	}
	return state, nil
}

// Acquire implements [Store].
func (s *Dir) Acquire(ctx context.Context) (Epoch, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	var epoch Epoch
	err := s.withLatest(ctx, func(m *manifest) error {
		m.Epoch++
		epoch = m.Epoch
		return s.advance(ctx, m, nil)
	})
	if err != nil {
		return 0, fmt.Errorf("acquire an epoch: %w", err)
	}
	return epoch, nil
}

// Commit implements [Store].
func (s *Dir) Commit(ctx context.Context, epoch Epoch, changes map[string][]byte) error {
	for key := range changes {
		if !utf8.ValidString(key) {
			return fmt.Errorf("commit to the store: key %q is not text", key)
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.withLatest(ctx, func(m *manifest) error {
		if err := checkEpoch(epoch, m.Epoch); err != nil || len(changes) == 0 {
			return err
		}
		if err := s.advance(ctx, m, changes); err != nil {
			return fmt.Errorf("commit to the store: %w", err)
		}
		return nil
	})
}

// withLatest calls use with the latest revision, and calls it again whenever another writer overtakes it.
func (s *Dir) withLatest(ctx context.Context, use func(*manifest) error) error {
	for ctx.Err() == nil {
		m, err := s.readLatest()
		if err == nil {
			err = use(m)
		}
		if !errors.Is(err, errRaced) {
			return err
		}
	}
	return ctx.Err()
}

func (s *Dir) readLatest() (*manifest, error) {
	revision, err := s.latestRevision()
	if err != nil {
		return nil, err
	}
	if revision == 0 {
		return &manifest{Values: map[string]manifestEntry{}}, s.checkUnused()
	}
	path := s.manifestPath(revision)
	data, err := s.readOf(revision, path)
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if m.Revision != revision {
		return nil, fmt.Errorf("%s: %w: it holds revision %d", path, ErrCorrupt, m.Revision)
	}
	return m, nil
}

// checkUnused keeps a store that has lost its manifest from passing for a new one.
func (s *Dir) checkUnused() error {
	if s.opened.Load() {
		return nil
	}
	values, err := listFiles(filepath.Join(s.dir, valuesDir), valuePrefix)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(s.dir, usedDir)); err != nil && len(values) == 0 {
		return nil
	}
	if s.overtaken(0) {
		return errRaced
	}
	return fmt.Errorf("%s: %w: it has been used, and its %s* file is gone; restore that, or remove the whole directory to start afresh",
		s.dir, ErrCorrupt, manifestPrefix)
}

func (s *Dir) readValue(m *manifest, entry manifestEntry) ([]byte, error) {
	if entry.File == "" {
		return append([]byte{}, entry.Data...), nil
	}
	path := filepath.Join(s.dir, valuesDir, entry.File)
	value, err := s.readOf(m.Revision, path)
	if err == nil && checksum(value) != entry.SHA256 {
		return nil, fmt.Errorf("%s: %w: wrong checksum", path, ErrCorrupt)
	}
	return value, err
}

// readOf reads a file of the revision, which the writer of a later one may have removed.
func (s *Dir) readOf(revision uint64, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	switch {
	case err != nil && s.overtaken(revision):
		return nil, errRaced
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w: the file is missing", path, ErrCorrupt)
	}
	return data, err
}
