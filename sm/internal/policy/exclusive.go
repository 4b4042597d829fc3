package policy

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Separating returns merged without the admissions by which two copies, unknown to each other, have put one host into
// different exclusive partitions. Each of those admissions meant that the host is in no other, and a removal wins.
// hostOf names the host of a port, or returns "".
func Separating(merged, a, b *State, author Author, hostOf func(mad.GUID) string) *State {
	if a.revision.Covers(b.revision) || b.revision.Covers(a.revision) {
		return merged
	}
	inA, inB, inMerged := exclusiveKeys(a, hostOf), exclusiveKeys(b, hostOf), exclusiveKeys(merged, hostOf)
	var edit Edit
	for _, part := range merged.policy.Partitions {
		if !part.Exclusive {
			continue
		}
		change := partitionEdit{key: part.Key.Base()}
		for _, member := range part.Members {
			host := hostAt(member.GUID, hostOf)
			keys, agreed := inMerged[host], slices.Contains(inA[host], change.key) && slices.Contains(inB[host], change.key)
			if member.GUID != 0 && len(keys) > 1 && !agreed && !containsAll(inA[host], keys) && !containsAll(inB[host], keys) {
				change.dropped = append(change.dropped, idOf(member))
			}
		}
		if len(change.dropped) > 0 {
			edit = append(edit, change)
		}
	}
	return merged.Editing(author, edit)
}

// host has a name, or else is a port that counts as a host of its own.
type host struct {
	name string
	port mad.GUID
}

func hostAt(port mad.GUID, hostOf func(mad.GUID) string) host {
	if name := hostOf(port); name != "" {
		return host{name: name}
	}
	return host{port: port}
}

// exclusiveKeys returns the exclusive partitions that name each host.
func exclusiveKeys(s *State, hostOf func(mad.GUID) string) map[host][]mad.PKey {
	keys := map[host][]mad.PKey{}
	for _, part := range s.policy.Partitions {
		if !part.Exclusive {
			continue
		}
		for _, member := range part.Members {
			if at := hostAt(member.GUID, hostOf); !slices.Contains(keys[at], part.Key.Base()) {
				keys[at] = append(keys[at], part.Key.Base())
			}
		}
	}
	return keys
}

func containsAll(set, keys []mad.PKey) bool {
	return !slices.ContainsFunc(keys, func(key mad.PKey) bool { return !slices.Contains(set, key) })
}
