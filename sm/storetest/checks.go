package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/sm/store"
)

var checks = []struct {
	name string
	run  func(*subject) error
}{
	{"Empty", func(s *subject) error { return s.client().expect(0, nil) }},
	{"Changes", checkChanges},
	{"Fencing", checkFencing},
	{"Ownership", checkOwnership},
	{"Cancellation", checkCancellation},
	{"Large", checkLarge},
	{"UniqueEpochs", checkUniqueEpochs},
	{"ConcurrentCommits", checkConcurrentCommits},
	{"Atomicity", checkAtomicity},
	{"FencingUnderLoad", checkFencingUnderLoad},
}

func randomBytes(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// commitInTurn commits each change in turn, and checks through another client that the store follows.
func commitInTurn(s *subject, steps ...values) error {
	writer, reader, want := s.client(), s.client(), values{}
	epoch, err := writer.acquire()
	if err != nil {
		return err
	}
	for i, changes := range steps {
		maps.Copy(want, changes)
		maps.DeleteFunc(want, func(_ string, value []byte) bool { return value == nil })
		if err := errors.Join(writer.commit(epoch, changes), reader.expect(epoch, want)); err != nil {
			return fmt.Errorf("commit %d: %w", i+1, err)
		}
	}
	return nil
}

func checkChanges(s *subject) error {
	return commitInTurn(s,
		nil,
		values{"sa": {1}, "sa/groups": {2}, "sa/groups/07": randomBytes(1, 300), "SA": {3}, "epoch": {4}, "empty": {}},
		values{"sa": nil, "absent": nil, "sa/groups/07": randomBytes(2, 70_000)},
		values{"sa/groups/07": {0}, "sa": {5}, "empty": nil},
		values{"twin": randomBytes(3, 70_000), "other twin": randomBytes(3, 70_000)},
		values{"twin": nil},
	)
}

func checkLarge(s *subject) error {
	many, none := values{}, values{}
	for i := range 1000 {
		key := fmt.Sprintf("many/%04d", i)
		many[key], none[key] = randomBytes(byte(i), 100), nil
	}
	return commitInTurn(s, values{"large": randomBytes(1, 5<<20)}, many, values{"large": randomBytes(2, 2<<20+1)}, none, values{"large": nil})
}

func checkFencing(s *subject) error {
	old, successor, want := s.client(), s.client(), values{"key": []byte("acknowledged")}
	if err := old.commit(0, want); !errors.Is(err, store.ErrStaleEpoch) {
		return wantStale("before any Acquire", err)
	}
	first, err := old.takeAndCommit(want)
	if err != nil {
		return err
	}
	second, err := successor.acquire()
	if err != nil {
		return err
	}
	if first == 0 || second <= first {
		return fmt.Errorf("epoch %d follows %d", second, first)
	}
	for _, changes := range []values{{"key": []byte("stale")}, {"key": nil}, {"new": randomBytes(1, 2<<20)}, nil} {
		for _, epoch := range []store.Epoch{first, second + 1} {
			if err := old.commit(epoch, changes); !errors.Is(err, store.ErrStaleEpoch) {
				return wantStale(fmt.Sprintf("under epoch %d when the latest is %d", epoch, second), err)
			}
		}
	}
	return successor.expect(second, want)
}

func wantStale(when string, got error) error {
	return errors.Join(fmt.Errorf("a commit %s must fail with ErrStaleEpoch", when), got)
}

func checkOwnership(s *subject) error {
	c, given := s.client(), values{"small": randomBytes(1, 8), "large": randomBytes(2, 5000)}
	epoch, err := c.takeAndCommit(given)
	if err != nil {
		return err
	}
	state, err := c.load()
	if err != nil {
		return err
	}
	for _, mine := range []values{given, state.Values} {
		for _, value := range mine {
			clear(value)
		}
		clear(mine)
	}
	return labelled("after the caller reused its memory", c.expect(epoch, values{"small": randomBytes(1, 8), "large": randomBytes(2, 5000)}))
}

func checkCancellation(s *subject) error {
	c := s.client()
	epoch, err := c.acquire()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, loadErr := c.store.Load(ctx)
	_, acquireErr := c.store.Acquire(ctx)
	for name, err := range map[string]error{"Load": loadErr, "Acquire": acquireErr, "Commit": c.store.Commit(ctx, epoch, values{"key": {1}})} {
		if !errors.Is(err, context.Canceled) {
			return errors.Join(fmt.Errorf("%s must fail with the error of its ended context", name), err)
		}
	}
	return c.expect(epoch, nil)
}

// concurrently runs work on n clients at once.
func concurrently(s *subject, n int, work func(i int, c client) error) error {
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		c := s.client()
		wg.Go(func() { errs[i] = work(i, c) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func checkUniqueEpochs(s *subject) error {
	const clients, each = 4, 5
	epochs := make([]store.Epoch, clients*each)
	err := concurrently(s, clients, func(i int, c client) (err error) {
		for j := 0; j < each && err == nil; j++ {
			epochs[i*each+j], err = c.acquire()
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.Sort(epochs)
	if len(slices.Compact(slices.Clone(epochs))) != len(epochs) {
		return fmt.Errorf("an epoch was given twice: %v", epochs)
	}
	return s.client().expect(slices.Max(epochs), nil)
}

func checkConcurrentCommits(s *subject) error {
	const clients, each = 4, 5
	epoch, err := s.client().acquire()
	if err != nil {
		return err
	}
	var mu sync.Mutex
	want := values{}
	err = concurrently(s, clients, func(i int, c client) (err error) {
		for j := 0; j < each && err == nil; j++ {
			changes := values{fmt.Sprintf("%d/%d", i, j): randomBytes(byte(i), 1+j*400)}
			mu.Lock()
			maps.Copy(want, changes)
			mu.Unlock()
			err = c.commit(epoch, changes)
		}
		return err
	})
	return errors.Join(err, s.client().expect(epoch, want))
}

// generation returns a state in which every byte is n. Some are too large for one request to most databases.
func generation(n byte) values {
	size := 1000
	if n%4 == 0 {
		size = 800_000
	}
	return values{"a": {n}, "b": bytes.Repeat([]byte{n}, size), "c": bytes.Repeat([]byte{n}, size+1), "d": {n}}
}

// whichGeneration fails unless the state is wholly one generation.
func (c client) whichGeneration() (byte, error) {
	state, err := c.load()
	if err != nil {
		return 0, err
	}
	if a := state.Values["a"]; len(a) == 1 && maps.EqualFunc(state.Values, generation(a[0]), bytes.Equal) {
		return a[0], nil
	}
	return 0, errors.New("a load gave a mixture of commits")
}

func checkAtomicity(s *subject) error {
	epoch, err := s.client().takeAndCommit(generation(1))
	if err != nil {
		return err
	}
	var acknowledged atomic.Uint32
	var finished atomic.Bool
	return concurrently(s, 2, func(i int, c client) (err error) {
		if i == 0 {
			defer finished.Store(true)
			for n := byte(2); n <= 13 && err == nil; n++ {
				err = c.commit(epoch, generation(n))
				if err == nil {
					acknowledged.Store(uint32(n))
				}
			}
			return err
		}
		for !finished.Load() && err == nil {
			least := byte(acknowledged.Load())
			var n byte
			n, err = c.whichGeneration()
			if err == nil && n < least {
				err = fmt.Errorf("a load gave commit %d after commit %d had been acknowledged", n, least)
			}
		}
		return err
	})
}

// checkFencingUnderLoad takes over from a master in mid-commit. What the
// successor then loads must hold all that was acknowledged, and must be final.
func checkFencingUnderLoad(s *subject) error {
	old, successor := s.client(), s.client()
	for round := range byte(4) {
		epoch, err := old.takeAndCommit(generation(round))
		if err != nil {
			return err
		}
		acknowledged, stopped := round, make(chan error, 1)
		go func() {
			var err error
			for n := round + 1; n < 255 && err == nil; n++ {
				err = old.commit(epoch, generation(n))
				if err == nil {
					acknowledged = n
				}
			}
			stopped <- err
		}()
		_, acquireErr := successor.acquire()
		inherited, loadErr := successor.whichGeneration()
		err = <-stopped
		if err != nil && !errors.Is(err, store.ErrStaleEpoch) {
			return err
		}
		final, err := successor.whichGeneration()
		if err := errors.Join(acquireErr, loadErr, err); err != nil {
			return err
		}
		if inherited < acknowledged || final != inherited {
			return fmt.Errorf("the successor loaded commit %d, but %d was acknowledged and the store ended at %d", inherited, acknowledged, final)
		}
	}
	return nil
}
