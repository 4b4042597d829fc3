package saserver

import (
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
)

// assignedPrefix starts the GUIDs that the manager makes up: the OpenFabrics Alliance's OUI, as with OpenSM.
const assignedPrefix mad.GUID = 0x001405 << 40

type guidBlockID struct {
	port  mad.GUID
	block int
}

// aliasTable holds the further GUIDs that ports have been given, as for their virtual machines.
type aliasTable struct {
	changed loop.Signal
	hosts   *hostTable
	groups  *groupTable
	// ports gives the port GUID of each alias.
	ports map[mad.GUID]mad.GUID
	// exist is set while there is any alias. It needs no lock, which spares most queries for paths from taking one.
	exist atomic.Bool
	// stale holds the blocks that [Server.Changes] has yet to return.
	stale map[guidBlockID]bool
}

func (t *aliasTable) of(port mad.GUID) []mad.GUID {
	if h := t.hosts.find(port); h != nil {
		return h.aliases
	}
	return nil
}

// guidBlock returns a block of a port's table as it should be.
func (t *aliasTable) guidBlock(id guidBlockID) (guids [mad.GUIDsPerBlock]mad.GUID) {
	aliases := t.of(id.port)
	copy(guids[:], aliases[min(len(aliases), id.block*mad.GUIDsPerBlock):])
	if id.block == 0 {
		guids[0] = id.port
	}
	return guids
}

// set changes one entry of a port's table; 0 clears it. The alias that was there leaves its groups.
func (t *aliasTable) set(port mad.GUID, index int, alias mad.GUID) {
	if aliases := t.of(port); index < len(aliases) && aliases[index] != 0 {
		for _, id := range t.memberships(port, aliases[index]) {
			t.groups.setMember(id.group, id.guid, member{})
		}
		delete(t.ports, aliases[index])
	} else if alias == 0 {
		return
	}
	if alias != 0 {
		t.ports[alias] = port
	}
	t.hosts.edit(port, func(h *host) {
		h.aliases = append(h.aliases, make([]mad.GUID, max(0, index+1-len(h.aliases)))...)
		h.aliases[index] = alias
		for len(h.aliases) > 0 && h.aliases[len(h.aliases)-1] == 0 {
			h.aliases = h.aliases[:len(h.aliases)-1]
		}
	})
	t.exist.Store(len(t.ports) > 0)
	t.stale[guidBlockID{port, index / mad.GUIDsPerBlock}] = true
	t.changed.Raise()
}

func (t *aliasTable) memberships(port, alias mad.GUID) (found []membershipID) {
	if h := t.hosts.find(port); h != nil {
		for id := range h.memberships {
			if id.guid == alias {
				found = append(found, id)
			}
		}
	}
	return found
}

// aliasQuery is a request that changes alias GUIDs.
type aliasQuery struct{ *query }

func (q aliasQuery) changeAliases() mad.Status {
	var want mad.GUIDInfoRecord
	if want.Decode(q.data) != nil {
		return mad.StatusInvalidRequest
	}
	if !q.has(mad.GUIDInfoMaskLID | mad.GUIDInfoMaskBlock) {
		return mad.StatusInsufficientComponents
	}
	e, first := q.view.at(want.LID), int(want.Block)*mad.GUIDsPerBlock
	switch {
	case !q.view.sees(q.requester, e) || first >= int(e.port.Info.GUIDCap):
		return mad.StatusNoRecords
	case e != q.requester && !q.trusted, e.isVirtual():
		return mad.StatusRequestDenied
	case first == 0 && q.has(mad.GUIDInfoMaskGUIDs.Element(0)):
		return mad.StatusInvalidRequest
	}
	var selected []int
	for i := range min(mad.GUIDsPerBlock, int(e.port.Info.GUIDCap)-first) {
		if q.has(mad.GUIDInfoMaskGUIDs.Element(i)) {
			selected = append(selected, i)
		}
	}
	id, deleting := guidBlockID{e.guid, int(want.Block)}, q.header.Method == mad.MethodDelete
	before := q.aliases.guidBlock(id)
	if deleting && slices.ContainsFunc(selected, func(i int) bool { return q.aliases.memberships(e.guid, before[i]) != nil }) {
		return mad.StatusRequestDenied
	}
	var refused []int
	for _, i := range selected {
		switch alias := want.GUIDs[i]; {
		case deleting:
			q.aliases.set(e.guid, first+i, 0)
		case alias == 0 && before[i] == 0:
			q.aliases.set(e.guid, first+i, q.inventAlias(e.guid, first+i))
		case alias == 0 || alias == before[i]:
		case q.isTaken(alias):
			refused = append(refused, i)
		default:
			q.aliases.set(e.guid, first+i, alias)
		}
	}
	want.GUIDs = q.aliases.guidBlock(id)
	for _, i := range refused {
		want.GUIDs[i] = 0
	}
	q.add(&want)
	return mad.StatusOK
}

func (q aliasQuery) isTaken(guid mad.GUID) bool {
	_, isAlias := q.aliases.ports[guid]
	return isAlias || q.view.byGUID[guid] != nil || q.hosts.find(guid) != nil
}

// inventAlias gives the same entry of the same port the same GUID each time, if that is free.
func (q aliasQuery) inventAlias(port mad.GUID, index int) mad.GUID {
	for n := mix(mix(uint64(port)) + uint64(index)); ; n++ {
		if alias := assignedPrefix | mad.GUID(uint32(n)); !q.isTaken(alias) {
			return alias
		}
	}
}

func (t *aliasTable) resolveLocked(v *view, guid mad.GUID) *end {
	if port, ok := t.ports[guid]; ok {
		guid = port
	}
	return v.byGUID[guid]
}
