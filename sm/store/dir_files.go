package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// The files of a Dir each carry the revision that they were written for:
//
//	state-REVISION                 a manifest; the highest is the store's state
//	draft-REVISION-RANDOM          a manifest being written
//	values/value-REVISION-RANDOM   a large value
//	.used/                         shows that there has been a manifest, after "rm -r *" too
//
// No file is ever modified. A writer commits by linking its draft to the next
// manifest's name, which only one writer can do.
const (
	manifestPrefix = "state-"
	draftPrefix    = "draft-"
	valuePrefix    = "value-"
	valuesDir      = "values"
	usedDir        = ".used"
)

type revisionFile struct {
	path     string
	revision uint64
}

func (s *Dir) manifestPath(revision uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s%020d", manifestPrefix, revision))
}

func newFileName(prefix string, revision uint64) string {
	return fmt.Sprintf("%s%020d-%s", prefix, revision, rand.Text())
}

// fileRevision accepts only names that the store makes, so an operator's "state-….bak" is left alone.
func fileRevision(name, prefix string) (uint64, bool) {
	rest, ok := strings.CutPrefix(name, prefix)
	digits, random, hasRandom := strings.Cut(rest, "-")
	if !ok || len(digits) != 20 || hasRandom == (prefix == manifestPrefix) || strings.ContainsAny(random, `./\`) {
		return 0, false
	}
	revision, err := strconv.ParseUint(digits, 10, 64)
	return revision, err == nil
}

// listFiles returns the files of one kind, oldest first.
func listFiles(dir, prefix string) ([]revisionFile, error) {
	entries, err := os.ReadDir(dir)
	var files []revisionFile
	for _, entry := range entries {
		if revision, ok := fileRevision(entry.Name(), prefix); ok {
			files = append(files, revisionFile{filepath.Join(dir, entry.Name()), revision})
		}
	}
	slices.SortFunc(files, func(a, b revisionFile) int { return cmp.Compare(a.revision, b.revision) })
	return files, err
}

func (s *Dir) latestRevision() (uint64, error) {
	files, err := listFiles(s.dir, manifestPrefix)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil || len(files) == 0 {
		return 0, err
	}
	return files[len(files)-1].revision, nil
}

// overtaken reports whether the latest revision is no longer the given one.
func (s *Dir) overtaken(revision uint64) bool {
	latest, err := s.latestRevision()
	return err == nil && latest != revision
}

// advance writes m, with the changes, as the next revision.
func (s *Dir) advance(ctx context.Context, m *manifest, changes map[string][]byte) error {
	base := m.Revision
	m.Revision++
	if base == 0 {
		if err := makeDir(filepath.Join(s.dir, valuesDir)); err != nil {
			return err
		}
	}
	written, err := s.writeValues(ctx, m, changes)
	if err == nil {
		err = s.publish(m)
	}
	if err != nil {
		// A link can take effect and yet fail on a network file system, so
		// after a race the files are left for the next writer to remove.
		if s.overtaken(base) {
			return errRaced
		}
		for _, path := range written {
			_ = os.Remove(path)
		}
		return err
	}
	if err := s.step(func() error { return syncDir(s.dir) }); err != nil {
		return err
	}
	// The commit stands. What cannot be removed now is removed after the next one.
	_ = s.removeSuperseded(m)
	_ = makeDir(filepath.Join(s.dir, usedDir))
	return nil
}

func (s *Dir) writeValues(ctx context.Context, m *manifest, changes map[string][]byte) (written []string, err error) {
	dir := filepath.Join(s.dir, valuesDir)
	for key, value := range changes {
		switch {
		case ctx.Err() != nil:
			return written, ctx.Err()
		case value == nil:
			delete(m.Values, key)
		case len(value) <= inlineLimit:
			m.Values[key] = manifestEntry{Data: value}
		default:
			entry := manifestEntry{File: newFileName(valuePrefix, m.Revision), SHA256: checksum(value)}
			if entry.SHA256 == m.Values[key].SHA256 {
				continue
			}
			m.Values[key] = entry
			path := filepath.Join(dir, entry.File)
			written = append(written, path)
			if err := s.writeFile(path, value); err != nil {
				return written, err
			}
		}
	}
	if len(written) == 0 {
		return nil, nil
	}
	return written, s.step(func() error { return syncDir(dir) })
}

func (s *Dir) publish(m *manifest) error {
	data, err := m.encode()
	if err != nil {
		return err
	}
	draft := filepath.Join(s.dir, newFileName(draftPrefix, m.Revision))
	defer os.Remove(draft)
	if err := s.writeFile(draft, data); err != nil {
		return err
	}
	// A writer that was frozen could find its manifest's name free again. If
	// it was overtaken before its draft existed, it learns so here; if later,
	// removeSuperseded takes the draft away before it frees the name.
	if latest, err := s.latestRevision(); err != nil || latest != m.Revision-1 {
		return cmp.Or(err, errRaced)
	}
	return s.step(func() error { return os.Link(draft, s.manifestPath(m.Revision)) })
}

func (s *Dir) removeSuperseded(m *manifest) error {
	keep := map[string]bool{filepath.Base(s.manifestPath(m.Revision)): true}
	for _, entry := range m.Values {
		keep[entry.File] = true
	}
	for _, kind := range []struct{ dir, prefix string }{
		{s.dir, draftPrefix}, // drafts must go first, for the reason that publish gives
		{s.dir, manifestPrefix},
		{filepath.Join(s.dir, valuesDir), valuePrefix},
	} {
		files, err := listFiles(kind.dir, kind.prefix)
		if err != nil {
			return err
		}
		for _, file := range files {
			if file.revision > m.Revision || keep[filepath.Base(file.path)] {
				continue
			}
			err := s.step(func() error { return os.Remove(file.path) })
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (s *Dir) writeFile(path string, data []byte) error {
	var f *os.File
	err := s.step(func() (err error) {
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	err = s.step(func() error {
		_, err := f.Write(data)
		return err
	})
	if err == nil {
		err = s.step(f.Sync)
	}
	return cmp.Or(err, f.Close())
}

// step makes one change to the disk. Tests use it to stop or fail each in turn.
func (s *Dir) step(change func() error) error {
	if err := s.beforeStep(); err != nil {
		return err
	}
	return change()
}

// makeDir is os.MkdirAll with each new name made durable.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	// Windows cannot flush a directory, and journals the names instead.
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}
