package storetest_test

import (
	"testing"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/storetest"
)

func Example() {
	var t *testing.T // the argument of your test function
	storetest.Run(t, func(*testing.T) storetest.Open {
		store := new(sm.MemoryStore) // yours, new and empty
		return func() sm.Store { return store }
	})
}
