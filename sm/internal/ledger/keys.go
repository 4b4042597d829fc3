package ledger

import (
	"bytes"
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/keyring"
)

// KeyHolder has a manager's keys in every role. It never forgets a secret because a Store has, as one that is put back to a backup does.
type KeyHolder struct {
	archive *Archive
	current atomic.Pointer[keyring.Keys]

	mu   sync.Mutex
	ring *keyring.Ring
	// seen is the stored ring that was last taken in, or that this manager has yet to see stored.
	seen []byte
}

// Current returns the keys. It returns the same pointer until they change.
func (h *KeyHolder) Current() *keyring.Keys { return h.current.Load() }

// Refresh follows a change of the configuration or of the archive.
func (h *KeyHolder) Refresh() {
	h.update(func() {
		if value := h.archive.Contents().Values[keyRing]; !bytes.Equal(value, h.seen) {
			h.seen, h.ring = value, h.ring.Merge(h.archive.decoded(keyRing).ring)
		}
	})
}

// Adopt puts a ring in force, even if this manager has a later one.
func (h *KeyHolder) Adopt(ring *keyring.Ring) { h.update(func() { h.ring = h.ring.ReplacedBy(ring) }) }

func (h *KeyHolder) merge(ring *keyring.Ring) { h.update(func() { h.ring = h.ring.Merge(ring) }) }

// remember adds the secrets of another manager's stored ring as earlier ones, if this manager protects the fabric.
func (h *KeyHolder) remember(value []byte) {
	other, err := keyring.Decode(value)
	if err != nil {
		return
	}
	h.update(func() {
		if h.ring.Active() {
			h.ring = other.ReplacedBy(h.ring)
		}
	})
}

func (h *KeyHolder) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	keys := keyring.New(h.archive.config().Keys, h.ring, h.archive.decoded(keyMKeys).mkeys)
	if !reflect.DeepEqual(keys, h.Current()) {
		h.current.Store(keys)
		h.archive.audience.ShowKeys(keys)
	}
}

// ReadKeys returns the keys that follow from a configuration and the values of a Store.
func ReadKeys(config keyring.Config, values keeper.Values) (*keyring.Keys, error) {
	stored, err := decodeRecords(values)
	if err != nil {
		return nil, err
	}
	return keyring.New(config, stored.ring, stored.mkeys), nil
}

// KeyWriter stores the keys during one term.
type KeyWriter struct{ ledger *Ledger }

// HasRead reports whether the term has read the Store, and so knows any secret that is there.
func (k KeyWriter) HasRead() bool { return k.ledger.read.Load() }

// HoldsRing reports whether a ring is what the Store and the standbys have been given.
func (k KeyWriter) HoldsRing(ring *keyring.Ring) bool {
	return bytes.Equal(ring.Encode(), k.ledger.values.latest().Values[keyRing])
}

// SaveRing stores a ring and copies it to the standbys, and only then puts it in force.
func (k KeyWriter) SaveRing(ctx context.Context, ring *keyring.Ring) error {
	value, holder := ring.Encode(), k.ledger.archive.Keys
	holder.mu.Lock()
	holder.seen = value
	saving := k.ledger.Put(keyRing, value)
	holder.mu.Unlock()
	if err := saving.Stored.Wait(ctx); err != nil {
		return err
	}
	_ = saving.Copied.Wait(ctx) // which fails only if the term has ended
	holder.merge(ring)
	// A first secret cannot go over a link with the well-known key. The standbys get it as they are called with the new one.
	return k.ledger.Put(keyRing, value).Copied.Wait(ctx)
}

// SaveMKeys stores the operator's M_Key and the latest ones before it, and waits a while for that.
func (k KeyWriter) SaveMKeys(ctx context.Context) {
	value := encodeMKeys(k.ledger.archive.Keys.Current().Given())
	if bytes.Equal(value, k.ledger.values.keeper.Saved(keyMKeys)) && bytes.Equal(value, k.ledger.values.latest().Values[keyMKeys]) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, keeper.Limit)
	defer cancel()
	saving := k.ledger.Put(keyMKeys, value)
	_, _ = saving.Stored.Wait(limited), saving.Copied.Wait(limited) // a key that is not stored is a warning
}

// MKeyStored reports whether a restart would know an M_Key of the operator's.
func (k KeyWriter) MKeyStored(key mad.Key) bool {
	return key == 0 || k.ledger.term.Rehearsal || bytes.HasPrefix(k.ledger.values.keeper.Saved(keyMKeys), encodeMKeys([]mad.Key{key}))
}
