package saserver

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// assignedPrefix starts the GUIDs that the manager makes up: the OpenFabrics Alliance's OUI, as with OpenSM.
const assignedPrefix mad.GUID = 0x001405 << 40

type guidBlockID struct {
	port  mad.GUID
	block int
}

func (s *Server) aliasesOf(port mad.GUID) []mad.GUID {
	if h := s.findHost(port); h != nil {
		return h.aliases
	}
	return nil
}

// guidBlock returns a block of a port's table as it should be.
func (s *Server) guidBlock(id guidBlockID) (guids [mad.GUIDsPerBlock]mad.GUID) {
	aliases := s.aliasesOf(id.port)
	copy(guids[:], aliases[min(len(aliases), id.block*mad.GUIDsPerBlock):])
	if id.block == 0 {
		guids[0] = id.port
	}
	return guids
}

// setAlias changes one entry of a port's table; 0 clears it. The alias that was there leaves its groups.
func (s *Server) setAlias(port mad.GUID, index int, alias mad.GUID) {
	if aliases := s.aliasesOf(port); index < len(aliases) && aliases[index] != 0 {
		for _, id := range s.membershipsOfAlias(port, aliases[index]) {
			s.setMember(id.group, id.guid, member{})
		}
		delete(s.aliases, aliases[index])
	} else if alias == 0 {
		return
	}
	if alias != 0 {
		s.aliases[alias] = port
	}
	s.editHost(port, func(h *host) {
		h.aliases = append(h.aliases, make([]mad.GUID, max(0, index+1-len(h.aliases)))...)
		h.aliases[index] = alias
		for len(h.aliases) > 0 && h.aliases[len(h.aliases)-1] == 0 {
			h.aliases = h.aliases[:len(h.aliases)-1]
		}
	})
	s.hasAliases.Store(len(s.aliases) > 0)
	s.staleGUIDs[guidBlockID{port, index / mad.GUIDsPerBlock}] = true
	s.changed.raise()
}

func (s *Server) membershipsOfAlias(port, alias mad.GUID) (found []membershipID) {
	if h := s.findHost(port); h != nil {
		for id := range h.memberships {
			if id.guid == alias {
				found = append(found, id)
			}
		}
	}
	return found
}

func (q *query) changeAliases() mad.Status {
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
	before := q.guidBlock(id)
	if deleting && slices.ContainsFunc(selected, func(i int) bool { return q.membershipsOfAlias(e.guid, before[i]) != nil }) {
		return mad.StatusRequestDenied
	}
	var refused []int
	for _, i := range selected {
		switch alias := want.GUIDs[i]; {
		case deleting:
			q.setAlias(e.guid, first+i, 0)
		case alias == 0 && before[i] == 0:
			q.setAlias(e.guid, first+i, q.inventAlias(e.guid, first+i))
		case alias == 0 || alias == before[i]:
		case q.isTaken(alias):
			refused = append(refused, i)
		default:
			q.setAlias(e.guid, first+i, alias)
		}
	}
	want.GUIDs = q.guidBlock(id)
	for _, i := range refused {
		want.GUIDs[i] = 0
	}
	q.add(&want)
	return mad.StatusOK
}

func (q *query) isTaken(guid mad.GUID) bool {
	_, isAlias := q.aliases[guid]
	return isAlias || q.view.byGUID[guid] != nil || q.findHost(guid) != nil
}

// inventAlias gives the same entry of the same port the same GUID each time, if that is free.
func (q *query) inventAlias(port mad.GUID, index int) mad.GUID {
	for n := mix(mix(uint64(port)) + uint64(index)); ; n++ {
		if alias := assignedPrefix | mad.GUID(uint32(n)); !q.isTaken(alias) {
			return alias
		}
	}
}

func (q *query) guidTables() mad.Status {
	want := decoded[mad.GUIDInfoRecord](q)
	for e := range q.visible(q.candidates()) {
		first, end := q.blocks(mad.GUIDInfoMaskBlock, int(want.Block), blocksFor(int(e.port.Info.GUIDCap), mad.GUIDsPerBlock))
		q.mu.RLock()
		for block := first; block < end; block++ {
			q.add(&mad.GUIDInfoRecord{LID: e.lid, Block: uint8(block), GUIDs: q.guidBlock(guidBlockID{e.guid, block})})
		}
		q.mu.RUnlock()
	}
	return mad.StatusOK
}
