package store

import (
	"bufio"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// storeGeneration is a change that rewrites, adds and deletes both small and large values.
func storeGeneration(n int) map[string][]byte {
	text := []byte(strconv.Itoa(n))
	return map[string][]byte{
		"n": text, "large": bytes.Repeat(text, 2000),
		fmt.Sprint("only/", n): bytes.Repeat(text, 600), fmt.Sprint("only/", n-1): nil,
	}
}

// requireStoreGeneration opens dir afresh, and returns the one generation that it holds.
func requireStoreGeneration(t *testing.T, dir string) int {
	t.Helper()
	state, err := openTestStore(t, dir).Load(t.Context())
	require.NoError(t, err)
	n, err := strconv.Atoi(string(state.Values["n"]))
	require.NoError(t, err)
	want := storeGeneration(n)
	maps.DeleteFunc(want, func(_ string, value []byte) bool { return value == nil })
	require.Equal(t, want, state.Values)
	return n
}

func openTestStore(t testing.TB, dir string) *Dir {
	t.Helper()
	s, err := OpenDir(dir)
	require.NoError(t, err)
	return s
}

// seededStore holds generation 1 under epoch 1.
func seededStore(t testing.TB) *Dir {
	s := openTestStore(t, filepath.Join(t.TempDir(), "new", "state"))
	epoch, err := s.Acquire(t.Context())
	require.NoError(t, err)
	require.NoError(t, s.Commit(t.Context(), epoch, storeGeneration(1)))
	return s
}

func readStoreFiles(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func copyStore(t *testing.T, from string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(from)))
	return dir
}

func TestDirCrashAtEveryStep(t *testing.T) {
	s := seededStore(t)
	var crashes []string
	s.beforeStep = func() error { crashes = append(crashes, copyStore(t, s.dir)); return nil }
	require.NoError(t, s.Commit(t.Context(), 1, storeGeneration(2)))

	var found []int
	for _, dir := range crashes {
		n := requireStoreGeneration(t, dir)
		found = append(found, n)
		require.NoError(t, openTestStore(t, dir).Commit(t.Context(), 1, storeGeneration(n+1)))
		require.Len(t, readStoreFiles(t, dir), 3, "the next commit clears the debris")
	}
	require.IsNonDecreasing(t, found)
	require.Equal(t, []int{1, 2}, []int{found[0], found[len(found)-1]})
}

func TestDirDiskFullAtEveryStep(t *testing.T) {
	for room, filled := 0, true; filled; room++ {
		s, steps := seededStore(t), 0
		s.beforeStep = func() error {
			if steps++; steps > room {
				return syscall.ENOSPC
			}
			return nil
		}
		err := s.Commit(t.Context(), 1, storeGeneration(2))
		filled = steps > room
		if requireStoreGeneration(t, s.dir) == 1 {
			require.ErrorIs(t, err, syscall.ENOSPC)
			require.Len(t, readStoreFiles(t, s.dir), 3, "a failed commit gives its space back")
		}
		s.beforeStep = func() error { return nil }
		require.NoError(t, s.Commit(t.Context(), 1, storeGeneration(2)))
		require.Equal(t, 2, requireStoreGeneration(t, s.dir))
	}
}

// A master is frozen at each step of a commit while its successor acquires and commits.
func TestDirFrozenWriter(t *testing.T) {
	for freezeAt, frozen := 1, true; frozen; freezeAt++ {
		old, steps, want := seededStore(t), 0, 2
		old.beforeStep = func() error {
			if steps++; steps == freezeAt {
				successor := openTestStore(t, old.dir)
				epoch, err := successor.Acquire(t.Context())
				require.NoError(t, err)
				want = requireStoreGeneration(t, old.dir)
				for range 2 {
					want++
					require.NoError(t, successor.Commit(t.Context(), epoch, storeGeneration(want)))
				}
			}
			return nil
		}
		err := old.Commit(t.Context(), 1, storeGeneration(2))
		frozen = steps >= freezeAt
		require.Equal(t, want, requireStoreGeneration(t, old.dir))
		if inherited := want - 2; inherited == 1 {
			require.ErrorIs(t, err, ErrStaleEpoch, "frozen at step %d", freezeAt)
		} else {
			require.NoError(t, err)
		}
	}
}

func TestDirSurvivesKill(t *testing.T) {
	const variable = "IBKIT_TEST_STORE"
	if dir := os.Getenv(variable); dir != "" {
		s := openTestStore(t, dir)
		for n := requireStoreGeneration(t, dir) + 1; ; n++ {
			require.NoError(t, s.Commit(t.Context(), 1, storeGeneration(n)))
			fmt.Println(n)
		}
	}
	dir, random := seededStore(t).dir, rand.New(rand.NewPCG(1, 2))
	for range 15 {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), variable+"="+dir)
		out, err := writer.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, writer.Start())
		var acknowledged int
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if acknowledged == 0 {
				time.AfterFunc(time.Duration(random.Int64N(int64(5*time.Millisecond))), func() { _ = writer.Process.Kill() })
			}
			acknowledged, err = strconv.Atoi(lines.Text())
			require.NoError(t, err)
		}
		require.Error(t, writer.Wait())
		require.Contains(t, []int{acknowledged, acknowledged + 1}, requireStoreGeneration(t, dir))
	}
}

func TestDirRefusesDamage(t *testing.T) {
	s := seededStore(t)
	refused := func(want error, name string) {
		t.Helper()
		before := readStoreFiles(t, s.dir)
		_, err := OpenDir(s.dir)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, name)
		require.Equal(t, before, readStoreFiles(t, s.dir))
	}
	latest := s.manifestPath(2)
	for path, good := range readStoreFiles(t, s.dir) {
		flipped := bytes.Clone(good)
		flipped[len(good)-9] ^= 1
		for _, bad := range [][]byte{nil, good[:len(good)/2], flipped, append(bytes.Clone(good), 0)} {
			require.NoError(t, os.WriteFile(path, bad, 0o600))
			refused(ErrCorrupt, path)
		}
		require.NoError(t, os.Remove(path))
		refused(ErrCorrupt, s.dir)
		require.NoError(t, os.WriteFile(path, good, 0o600))
	}

	require.NoError(t, os.WriteFile(latest, []byte("ibkit-store 2 anything\n"), 0o600))
	refused(ErrTooNew, latest)
	_, err := s.Acquire(t.Context())
	require.ErrorIs(t, err, ErrTooNew, "a store that is already open does not write over it")
}

func TestDirThatHasLostItsFiles(t *testing.T) {
	s := seededStore(t)
	everything, err := filepath.Glob(filepath.Join(s.dir, "[^.]*"))
	require.NoError(t, err)
	for _, path := range everything {
		require.NoError(t, os.RemoveAll(path))
	}
	_, err = OpenDir(s.dir)
	require.ErrorIs(t, err, ErrCorrupt)

	require.NoError(t, os.RemoveAll(s.dir))
	require.ErrorIs(t, s.Commit(t.Context(), 1, storeGeneration(2)), ErrStaleEpoch, "the writer notices")
	epoch, err := s.Acquire(t.Context())
	require.NoError(t, err)
	require.NoError(t, s.Commit(t.Context(), epoch, storeGeneration(2)))
	require.Equal(t, 2, requireStoreGeneration(t, s.dir))
}

func TestDirFiles(t *testing.T) {
	s := seededStore(t)
	for path := range readStoreFiles(t, s.dir) {
		if info, err := os.Stat(path); runtime.GOOS != "windows" {
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o600), info.Mode(), path)
		}
	}
	backup := s.manifestPath(1) + ".bak"
	require.NoError(t, os.WriteFile(backup, nil, 0o600))
	values := readStoreFiles(t, filepath.Join(s.dir, valuesDir))
	require.NoError(t, s.Commit(t.Context(), 1, map[string][]byte{"n": {1}, "large": storeGeneration(1)["large"]}))
	require.Equal(t, values, readStoreFiles(t, filepath.Join(s.dir, valuesDir)), "unchanged values are not rewritten")
	require.FileExists(t, backup)

	require.ErrorContains(t, s.Commit(t.Context(), 1, map[string][]byte{"\xff": {1}}), "not text")
	_, err := OpenDir(backup)
	require.ErrorContains(t, err, backup)
}

// The fixture is never regenerated: every later version must open it.
func TestDirOpensVersion1(t *testing.T) {
	s := openTestStore(t, copyStore(t, "testdata/store-v1"))
	state, err := s.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, State{Epoch: 3, Values: map[string][]byte{
		"small": {0, 1, 0xff}, "empty": {}, "a/large": bytes.Repeat([]byte("large\n"), 100),
	}}, state)
	require.NoError(t, s.Commit(t.Context(), 3, map[string][]byte{"small": nil}))
}

func FuzzStoreManifest(f *testing.F) {
	f.Add([]byte(`{"revision":2,"epoch":1,"values":{"a":{"data":"AQ=="},"b":{"file":"value-00000000000000000002-A"}}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = decodeManifest(body)
		m, err := decodeManifest(fmt.Appendf(nil, "ibkit-store 1 %s\n%s", checksum(body), body))
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
			return
		}
		for _, entry := range m.Values {
			require.True(t, entry.File == "" || entry.File == filepath.Base(entry.File), entry.File)
		}
	})
}

func BenchmarkDirSmallCommit(b *testing.B) {
	s := seededStore(b)
	require.NoError(b, s.Commit(b.Context(), 1, map[string][]byte{"lids": make([]byte, 16<<20)}))
	for n := 0; b.Loop(); n++ {
		require.NoError(b, s.Commit(b.Context(), 1, map[string][]byte{"n": []byte(strconv.Itoa(n))}))
	}
}
