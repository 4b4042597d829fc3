package saserver

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// host is what one port has registered.
type host struct {
	guid          mad.GUID
	memberships   map[membershipID]struct{}
	services      []*service
	subscriptions []subscription
	// aliases has each alias GUID at its index in the port's table.
	aliases []mad.GUID
	// stored caches the encoding of the above, or is nil. Its bytes are never modified.
	stored []byte
}

// hostTable holds the ports that have registered something, by the part of the stored state that they belong to.
type hostTable struct {
	journal *journal
	parts   [hostParts]map[mad.GUID]*host
}

func (t *hostTable) all(yield func(*host) bool) {
	for _, part := range &t.parts {
		for _, h := range part {
			if !yield(h) {
				return
			}
		}
	}
}

func (t *hostTable) find(guid mad.GUID) *host { return t.parts[hostPart(guid)][guid] }

// edit changes a port's state, which exists only while it is not empty.
func (t *hostTable) edit(guid mad.GUID, edit func(*host)) {
	part := hostPart(guid)
	if t.parts[part] == nil {
		t.parts[part] = map[mad.GUID]*host{}
	}
	h := t.parts[part][guid]
	if h == nil {
		h = &host{guid: guid}
		t.parts[part][guid] = h
	}
	edit(h)
	h.stored = nil
	if len(h.memberships)+len(h.services)+len(h.subscriptions)+len(h.aliases) == 0 {
		delete(t.parts[part], guid)
	}
	t.journal.touch(part)
}

// guidSet is a set of port GUIDs.
type guidSet map[mad.GUID]struct{}

func (s guidSet) addMembers(g *group) {
	for _, m := range g.members {
		s[m.port] = struct{}{}
	}
}

func (s guidSet) sorted() []mad.GUID { return slices.Sorted(maps.Keys(s)) }
