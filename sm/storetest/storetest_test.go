package storetest

import (
	"context"
	"maps"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
)

// flawed is a MemoryStore with its Commit replaced.
type flawed struct {
	*sm.MemoryStore
	commit commitFunc
}

type commitFunc func(ctx context.Context, s *sm.MemoryStore, epoch sm.Epoch, changes values) error

func (f flawed) Commit(ctx context.Context, epoch sm.Epoch, changes values) error {
	return f.commit(ctx, f.MemoryStore, epoch, changes)
}

func dropping(drop func(value []byte) bool) commitFunc {
	return func(ctx context.Context, s *sm.MemoryStore, epoch sm.Epoch, changes values) error {
		changes = maps.Clone(changes)
		maps.DeleteFunc(changes, func(_ string, value []byte) bool { return drop(value) })
		return s.Commit(ctx, epoch, changes)
	}
}

func TestSuiteCatchesFlaws(t *testing.T) {
	flaws := map[string]commitFunc{
		"Changes": dropping(func(value []byte) bool { return value == nil }),
		"Large":   dropping(func(value []byte) bool { return len(value) > 1<<20 }),
		"Fencing": func(ctx context.Context, s *sm.MemoryStore, _ sm.Epoch, changes values) error {
			state, _ := s.Load(ctx)
			return s.Commit(ctx, state.Epoch, changes)
		},
		"Cancellation": func(ctx context.Context, s *sm.MemoryStore, epoch sm.Epoch, changes values) error {
			return s.Commit(context.WithoutCancel(ctx), epoch, changes)
		},
		"Atomicity": func(ctx context.Context, s *sm.MemoryStore, epoch sm.Epoch, changes values) (err error) {
			for key, value := range changes {
				err = s.Commit(ctx, epoch, values{key: value})
				runtime.Gosched()
			}
			return err
		},
	}
	for _, check := range checks {
		if commit := flaws[check.name]; commit != nil {
			delete(flaws, check.name)
			// A race may take a few runs to show.
			var err error
			for try := 0; try < 100 && err == nil; try++ {
				err = check.run(&subject{ctx: t.Context(), open: sync.OnceValue(func() sm.Store { return flawed{new(sm.MemoryStore), commit} })})
			}
			require.Error(t, err, check.name)
		}
	}
	require.Empty(t, flaws)
}
