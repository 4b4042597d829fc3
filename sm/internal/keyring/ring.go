// Package keyring holds the secret with which a manager protects a fabric, and works out
// the management keys from it and from those that the operator has set. It does no I/O.
package keyring

import (
	"crypto/rand"
	"fmt"
	"math"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/store"
)

const (
	// KeptSecrets is how many secrets are remembered, for the ports that were away while they were replaced.
	KeptSecrets = 8

	format = 1
)

// secret is an AES-256 key. It prints as a word.
type secret [32]byte

func (secret) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte("redacted")) }

// Ring is what is stored about the protection of a fabric. It never changes. The zero Ring has never protected one.
type Ring struct {
	// generation counts the changes, and tells which of two copies is later.
	generation uint64
	active     bool
	// secrets has the latest first. It is not empty if active is set.
	secrets []secret
	// managers is sorted.
	managers []mad.GUID
}

// Active reports whether the fabric is to be protected with the latest secret.
func (r *Ring) Active() bool { return r.active }

// Managers returns the ports that may run a manager without being named in the configuration. Do not modify it.
func (r *Ring) Managers() []mad.GUID { return r.managers }

func (r *Ring) next() *Ring {
	next := *r
	next.generation++
	return &next
}

// Renewed returns an active ring with a new random secret, and without some managers.
func (r *Ring) Renewed(dismissed ...mad.GUID) *Ring {
	var fresh secret
	_, _ = rand.Read(fresh[:]) // which never fails
	next := r.next()
	next.active, next.secrets = true, united([]secret{fresh}, r.secrets)
	next.managers = slices.DeleteFunc(slices.Clone(r.managers), func(port mad.GUID) bool { return slices.Contains(dismissed, port) })
	return next
}

// Retired returns a ring that protects nothing. It keeps the secrets, since ports may still have their keys.
func (r *Ring) Retired() *Ring {
	next := r.next()
	next.active, next.managers = false, nil
	return next
}

// Admitting returns a ring that lists some more managers, or r if it has them all.
func (r *Ring) Admitting(managers ...mad.GUID) *Ring {
	all := slices.Concat(r.managers, managers)
	slices.Sort(all)
	all = slices.Compact(all)
	if len(all) == len(r.managers) {
		return r
	}
	next := r.next()
	next.managers = all
	return next
}

// Merge returns the later of two copies, with the secrets of both. Of two that are equally late, other counts.
func (r *Ring) Merge(other *Ring) *Ring {
	if r.generation > other.generation {
		return other.ReplacedBy(r)
	}
	return r.ReplacedBy(other)
}

// ReplacedBy returns other, with the secrets of r as earlier ones.
func (r *Ring) ReplacedBy(other *Ring) *Ring {
	merged := *other
	merged.secrets = united(other.secrets, r.secrets)
	return &merged
}

func united(later, earlier []secret) []secret {
	all := slices.Clone(later)
	for _, s := range earlier {
		if len(all) < KeptSecrets && !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

// Knows reports whether r has the latest secret of other.
func (r *Ring) Knows(other *Ring) bool {
	return len(other.secrets) == 0 || slices.Contains(r.secrets, other.secrets[0])
}

// Encode returns the stored form, which is nil for the zero Ring.
func (r *Ring) Encode() []byte {
	if r.generation == 0 {
		return nil
	}
	w := codec.Writer{Bytes: []byte{format}}
	w.Number(r.generation)
	w.Flag(r.active)
	w.Count(len(r.secrets))
	for _, s := range r.secrets {
		w.Bytes = append(w.Bytes, s[:]...)
	}
	w.Count(len(r.managers))
	for _, port := range r.managers {
		w.Word(uint64(port))
	}
	return w.Bytes
}

// Decode reads what [Ring.Encode] has returned. It fails with [store.ErrCorrupt] or [store.ErrTooNew].
func Decode(value []byte) (*Ring, error) {
	if value == nil {
		return new(Ring), nil
	}
	in := codec.NewReader(value)
	version := in.Fixed(1)[0]
	if version > format {
		return nil, fmt.Errorf("%w: %d, and this version knows %d", store.ErrTooNew, version, format)
	}
	r := &Ring{generation: in.Number(math.MaxInt64), active: in.Flag()}
	for range in.Number(KeptSecrets) {
		r.secrets = append(r.secrets, secret(in.Fixed(len(secret{}))))
	}
	for range in.Count() {
		r.managers = append(r.managers, mad.GUID(in.Word()))
	}
	in.Require(version == format && r.generation > 0 && len(r.secrets) > 0 && slices.IsSorted(r.managers))
	if in.End() != nil {
		return nil, store.ErrCorrupt
	}
	return r, nil
}
