package sm

import "github.com/ibkit/ibkit/sm/store"

// The types of package store, which a [Config] needs.
type (
	// Store keeps what the fabric cannot tell a successor. See [store.Store].
	Store = store.Store
	// StoredState is the content of a [Store].
	StoredState = store.State
	// Epoch numbers the terms of the masters that have written to a [Store]. The first is 1.
	Epoch = store.Epoch
	// MemoryStore is a [Store] that lasts as long as the process. The zero value is empty and ready for use.
	MemoryStore = store.Memory
	// DirStore is a [Store] in a directory. See [store.Dir].
	DirStore = store.Dir
)

// The errors of a [Store], as package store describes them.
var (
	ErrStaleEpoch   = store.ErrStaleEpoch
	ErrStoreCorrupt = store.ErrCorrupt
	ErrStoreTooNew  = store.ErrTooNew
)

// OpenDirStore opens the store in dir, which it creates if need be. It fails
// with [ErrStoreCorrupt] or [ErrStoreTooNew] if it cannot trust what is there.
func OpenDirStore(dir string) (*DirStore, error) { return store.OpenDir(dir) }
