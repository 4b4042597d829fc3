package saserver

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// maxShardBytes bounds a value once it is unpacked, far above what the limits let hosts register in practice.
const maxShardBytes = 256 << 20

// entry is one entry of a stored value.
type entry struct {
	tag  byte
	port mad.GUID
	body []byte
}

func guidAt(b []byte) mad.GUID { return mad.GUID(binary.BigEndian.Uint64(b)) }

func appendEntries(entries []entry, value []byte) ([]entry, error) {
	switch {
	case len(value) == 0:
		return nil, errors.New("it is empty")
	case value[0] != formatVersion:
		return nil, fmt.Errorf("its format is version %d, and this program reads version %d", value[0], formatVersion)
	case len(value) == 1:
		return entries, nil
	}
	stream, err := zlib.NewReader(bytes.NewReader(value[1:]))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(stream, maxShardBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxShardBytes {
		return nil, fmt.Errorf("it unpacks to more than %d bytes", maxShardBytes)
	}
	for port := mad.GUID(0); len(data) > 0; {
		tag, size := data[0], bodySizes[data[0]]
		if size == 0 || len(data) <= size {
			return nil, fmt.Errorf("an entry with tag 0x%02x is unknown or cut short", tag)
		}
		if tag == tagPort {
			port = guidAt(data[1:])
		}
		if port == 0 && tag != tagGroup {
			return nil, fmt.Errorf("an entry with tag 0x%02x has no port", tag)
		}
		entries, data = append(entries, entry{tag, port, data[1 : 1+size]}), data[1+size:]
	}
	return entries, nil
}

// Restore adds what another server exported, ignoring other keys. If any value
// is bad it changes nothing. Leases start afresh.
//
// A server that has groups already merges the two sets, as when the halves of a
// subnet meet. Where they disagree on an MLID, the side with fewer members gives
// way. Restore returns those members, which must register again.
func (s *Server) Restore(values map[string][]byte) (reregister []mad.GUID, err error) {
	var entries []entry
	for shard := range shards {
		if value, ok := values[shardKey(shard)]; ok {
			if entries, err = appendEntries(entries, value); err != nil {
				return nil, fmt.Errorf("stored value %q of subnet administration: %w", shardKey(shard), err)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range entries {
		s.restoreEntry(e)
	}
	stored := s.storedGroups(entries)
	for _, theirs := range stored {
		ours := s.groups[theirs.record.MGID]
		if theirs.creator == 0 && (ours == nil || len(theirs.members) >= len(ours.members)) {
			s.sizes.restore(&theirs.record)
		}
	}
	moved := s.mergeGroups(stored)
	for _, theirs := range stored {
		if ours := s.groups[theirs.record.MGID]; ours != nil {
			s.followBroadcast(theirs.record, ours.record, moved)
		}
	}
	s.defined = nil
	if v := s.view.Load(); v != nil {
		for port := range s.defineGroups(s.policyGroups(v)) {
			moved[port] = struct{}{}
		}
		for h := range s.allHosts {
			s.evict(v, h)
		}
	}
	s.afterGrace(s.dropAbsent)
	s.awaitRejoins(stored)
	return moved.sorted(), nil
}

func (s *Server) dropAbsent() {
	v := s.view.Load()
	if v == nil {
		s.afterGrace(s.dropAbsent)
		return
	}
	for h := range s.allHosts {
		if v.byGUID[h.guid] == nil {
			s.dropHost(h)
		}
	}
}

// restoreEntry adds an alias, a service or a subscription, unless we have one in its place.
func (s *Server) restoreEntry(e entry) {
	switch e.tag {
	case tagAlias:
		alias, index, own := guidAt(e.body), int(e.body[8]), s.aliasesOf(e.port)
		if _, taken := s.aliases[alias]; !taken && index > 0 && (index >= len(own) || own[index] == 0) {
			s.setAlias(e.port, index, alias)
		}
	case tagService:
		var record mad.ServiceRecord
		if _ = record.Decode(e.body); s.services[identifyService(&record)] == nil {
			s.putService(record, e.port)
		}
	case tagSubscription:
		restored, list := subscription{trusted: e.body[len(e.body)-1] != 0}, s.subscriptionsOf(e.port)
		_ = restored.info.Decode(e.body)
		restored.to = umad.Address{QP: restored.info.QPN, SL: mad.SL(e.body[len(e.body)-2] & 0xf)}
		if !slices.ContainsFunc(list, func(other subscription) bool { return sameTopic(other.info, restored.info) }) {
			s.setSubscriptions(e.port, append(list, restored))
		}
	}
}

// storedGroups returns the groups among the entries that can live, the largest first.
func (s *Server) storedGroups(entries []entry) []*group {
	byMGID := map[mad.GID]*group{}
	var groups []*group
	for _, e := range entries {
		if e.tag != tagGroup {
			continue
		}
		g := &group{members: map[mad.GUID]member{}, creator: guidAt(e.body[len(e.body)-8:])}
		if _ = g.record.Decode(e.body); g.record.MLID.IsMulticast() && byMGID[g.record.MGID] == nil {
			byMGID[g.record.MGID], groups = g, append(groups, g)
		}
	}
	for _, e := range entries {
		if e.tag != tagMember {
			continue
		}
		g, guid := byMGID[mad.GID(e.body)], cmp.Or(guidAt(e.body[16:]), e.port)
		m := member{port: e.port, requester: cmp.Or(guidAt(e.body[24:]), e.port), state: mad.JoinState(e.body[32] & 0xf)}
		if g == nil || m.state == 0 || g.members[guid].state != 0 || guid != e.port && s.aliases[guid] != e.port {
			continue
		}
		if g.members[guid] = m; m.state.IsFull() {
			g.full++
		}
	}
	groups = slices.DeleteFunc(groups, func(g *group) bool { return g.creator != 0 && g.full == 0 })
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.members) - len(a.members) })
	return groups
}

// mergeGroups adds another server's groups, and returns the ports whose groups are not as they knew them.
func (s *Server) mergeGroups(theirs []*group) guidSet {
	moved := guidSet{}
	// Groups that lose their MLID get a new one last, so as not to take one that a later group brings.
	var homeless []*group
	for _, their := range theirs {
		ours, mlid := s.groups[their.record.MGID], their.record.MLID
		switch {
		case ours == nil:
			if !s.clearMLID(mlid, their, &homeless) {
				homeless = append(homeless, their)
				continue
			}
			ours = s.addGroup(their.record, their.creator)
		case ours.record == their.record:
		case ours.record.PKey.Base() != their.record.PKey.Base():
			moved.addMembers(their)
			continue
		case len(their.members) > len(ours.members) && s.byMLID[mlid] == nil:
			moved.addMembers(ours)
			s.giveUpMLID(ours)
			ours.record = their.record
			s.takeMLID(ours, mlid)
		default:
			moved.addMembers(their)
		}
		s.adoptMembers(ours, their)
	}
	for _, g := range homeless {
		moved.addMembers(g)
		home := s.groups[g.record.MGID]
		if g.record.MLID = s.chooseMLID(g.record.MGID); home == nil && g.record.MLID != 0 {
			home = s.addGroup(g.record, g.creator)
		}
		if home != nil && home.record.PKey.Base() == g.record.PKey.Base() {
			s.adoptMembers(home, g)
		}
	}
	return moved
}

// clearMLID reports whether a newcomer can have an MLID, after making smaller groups on it homeless.
func (s *Server) clearMLID(mlid mad.LID, newcomer *group, homeless *[]*group) bool {
	holders := s.byMLID[mlid]
	if f, ok := s.familyOf(newcomer.record.MGID); ok && len(holders) > 0 && family(holders[0].record.MGID[:]) == f {
		return true
	}
	members := 0
	for _, g := range holders {
		members += len(g.members)
	}
	if len(holders) > 0 && members >= len(newcomer.members) {
		return false
	}
	for _, g := range slices.Clone(holders) {
		*homeless = append(*homeless, &group{record: g.record, members: maps.Clone(g.members), creator: g.creator})
		s.removeGroup(g)
	}
	return true
}

func (s *Server) adoptMembers(ours, theirs *group) {
	for guid, m := range theirs.members {
		m.state |= ours.members[guid].state
		s.storeMember(ours, guid, m)
	}
}
