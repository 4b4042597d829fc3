// Package replica copies a master's stored values to the other managers of its make.
//
// The master asks each manager to describe its copy. If that has changes to the policy which the
// master lacks, the master fetches and merges them. It then sends a standby whatever differs,
// and from then on each change.
//
// Every update grants the standby a lease: until that ends, the master acknowledges nothing that
// the standby lacks. A standby that takes over within the lease therefore has everything, and
// any other knows that it may not. The lease runs from a reading of the standby's own
// clock, which the master echoes, so an update that has waited in a queue extends nothing.
package replica

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"

	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

// The first field of a request.
const (
	askDescribe = iota + 1
	askFetch
	askUpdate
	askSecrets
)

// Description is what a manager says of its copy.
type Description struct {
	// Follows is set if it stands by for the master that asks.
	Follows bool
	// Shared is set if its Store is that of all managers.
	Shared bool
	// Unread is set if it has yet to read its Store, which may hold a later policy than it describes.
	Unread bool
	// Migrated is set if its policy was read from format 1.
	Migrated bool
	File     policy.Digest
	Revision policy.Revision
	// Generation changes whenever any of the rest, or any value, does.
	Generation uint64
}

// Commit names a master's latest commit, so that a standby can tell whether it has the same Store.
type Commit struct{ Term, Serial uint64 }

// Update is what a master sends to a standby.
type Update struct {
	// Generation is that of the copy that Changes apply to.
	Generation uint64
	// Changes has nil for a value to delete.
	Changes map[string][]byte
	// Withheld names the values that are secret, if the SM_Key is not.
	Withheld []string
	Commit   Commit
	// Until is the end of the lease.
	Until time.Time
}

// fingerprint stands for a value when two copies are compared.
type fingerprint uint64

func fingerprintOf(value []byte) fingerprint {
	sum := sha256.Sum256(value)
	return fingerprint(binary.BigEndian.Uint64(sum[:]))
}

// A clock reading or a lease counts milliseconds.
func writeSpan(w *codec.Writer, span time.Duration) { w.Number(uint64(span.Milliseconds())) }

func readSpan(r *codec.Reader) time.Duration {
	return time.Duration(r.Number(math.MaxInt64/uint64(2*time.Millisecond))) * time.Millisecond
}

func writeDescription(w *codec.Writer, d *Description) {
	w.Flag(d.Follows)
	w.Flag(d.Shared)
	w.Flag(d.Unread)
	w.Flag(d.Migrated)
	w.Bytes = append(w.Bytes, d.File[:]...)
	w.Number(d.Generation)
	w.Count(len(d.Revision))
	for author, count := range d.Revision {
		w.Word(uint64(author))
		w.Number(count)
	}
}

func readDescription(r *codec.Reader) Description {
	d := Description{
		Follows: r.Flag(), Shared: r.Flag(), Unread: r.Flag(), Migrated: r.Flag(), File: policy.Digest(r.Fixed(len(policy.Digest{}))),
		Generation: r.Number(math.MaxUint64), Revision: policy.Revision{},
	}
	for range r.Count() {
		author := policy.Author(r.Word())
		d.Revision[author] = r.Number(math.MaxInt64)
	}
	return d
}

func writeValues(w *codec.Writer, values map[string][]byte) {
	w.Count(len(values))
	for key, value := range values {
		w.Blob([]byte(key))
		w.Flag(value != nil)
		w.Blob(value)
	}
}

func readValues(r *codec.Reader) map[string][]byte {
	values := map[string][]byte{}
	for range r.Count() {
		key, present, value := string(r.Blob()), r.Flag(), r.Blob()
		values[key] = nil
		if present {
			values[key] = append([]byte{}, value...)
		}
	}
	return values
}
