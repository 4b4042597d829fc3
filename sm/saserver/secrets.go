package saserver

import (
	"slices"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

// IsKey reports whether a key of a Store is one that [Server.Export] may return.
func IsKey(key string) bool { return strings.HasPrefix(key, "sa-") }

// HoldsServiceKeys reports whether an exported value has a service with a key, or cannot be read.
func HoldsServiceKeys(value []byte) bool {
	entries, err := appendEntries(nil, value)
	return err != nil || slices.ContainsFunc(entries, func(e entry) bool {
		var record mad.ServiceRecord
		return e.tag == tagService && (record.Decode(e.body) != nil || record.Key != mad.ServiceKey{})
	})
}
