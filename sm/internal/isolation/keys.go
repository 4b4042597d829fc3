// Package isolation works out which P_Keys may move. It does no I/O.
package isolation

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Valid returns the keys of a table, without its empty entries.
func Valid(table []mad.PKey) []mad.PKey {
	var keys []mad.PKey
	for _, key := range table {
		if key.IsValid() {
			keys = append(keys, key)
		}
	}
	return keys
}

// AppendRevoked appends those of the held keys that grant more than wanted does.
func AppendRevoked(revoked, held, wanted []mad.PKey) []mad.PKey {
	for _, key := range held {
		if key.IsValid() && !slices.Contains(wanted, key) && !slices.Contains(wanted, key.Full()) && !slices.Contains(revoked, key) {
			revoked = append(revoked, key)
		}
	}
	return revoked
}

// WithFullDefault returns keys as the manager's own port needs them: hosts could not reach the SA otherwise.
func WithFullDefault(keys []mad.PKey) []mad.PKey {
	keys = slices.Clone(keys)
	switch limited := slices.Index(keys, mad.DefaultPKey); {
	case slices.Contains(keys, mad.DefaultPKey.Full()):
	case limited >= 0:
		keys[limited] = mad.DefaultPKey.Full()
	default:
		keys = append(keys, mad.DefaultPKey.Full())
	}
	return keys
}

// Withhold returns wanted without the doubtful keys that were not granted before. A doubtful
// full key falls back to a limited one that was, and the default partition's always does.
func Withhold(wanted, granted []mad.PKey, doubtful func(mad.PKey) bool) []mad.PKey {
	var kept []mad.PKey
	for _, key := range wanted {
		switch base := key.Base(); {
		case !doubtful(key) || slices.Contains(granted, key):
			kept = append(kept, key)
		case base == mad.DefaultPKey || slices.Contains(granted, base) || slices.Contains(granted, key.Full()):
			kept = append(kept, base)
		}
	}
	return kept
}
