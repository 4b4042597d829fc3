package storetest_test

import (
	"testing"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/storetest"
)

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Open {
		store := new(sm.MemoryStore)
		return func() sm.Store { return store }
	})
}

func TestDirStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Open {
		dir := t.TempDir()
		return func() sm.Store {
			store, err := sm.OpenDirStore(dir)
			if err != nil {
				t.Fatal(err)
			}
			return store
		}
	})
}
