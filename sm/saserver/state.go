package saserver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// Unsaved receives when [Server.Export] may have something new.
func (s *Server) Unsaved() <-chan struct{} { return s.journal.unsaved }

// Export returns the values that have changed since the last call, or all 40, by
// key. Ask for all in the first write of a term, and after one that failed.
// Service keys are among them.
func (s *Server) Export(all bool) (map[string][]byte, Mark) {
	s.journal.exportMu.Lock()
	defer s.journal.exportMu.Unlock()
	parts, mark := s.collect()
	var changed [shards]bool
	for part, entries := range parts {
		s.journal.segments[part], changed[part/partsPerShard] = s.journal.packer.pack(entries), true
	}
	values := map[string][]byte{}
	for shard := range shards {
		if changed[shard] || all {
			values[shardKey(shard)] = storedValue(s.journal.segments[shard*partsPerShard:][:partsPerShard])
		}
	}
	return values, mark
}

// collect returns the encoded groups and hosts of the parts that have changed. It takes them
// at one moment, since a member is of no use without its group, nor a group without a member.
func (s *Server) collect() (map[int][][]byte, Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := make(map[int][][]byte, len(s.journal.dirty))
	for part := range s.journal.dirty {
		switch {
		case part >= hostParts:
			parts[part] = encodeGroups(s.groups.byPart[part-hostParts])
		case part%partsPerShard >= usedByHosts:
			parts[part] = encodeSpread(s.journal.spread[part])
		default:
			parts[part] = encodeHosts(s.hosts.parts[part])
		}
	}
	s.journal.dirty = nil
	return parts, Mark(s.journal.changes.Load())
}

// Release sends the replies that wait for the changes up to mark. See [Config.HoldReplies].
func (s *Server) Release(mark Mark) {
	for old := s.journal.released.Load(); old < uint64(mark) && !s.journal.released.CompareAndSwap(old, uint64(mark)); {
		old = s.journal.released.Load()
	}
	if t := s.transport.Load(); t != nil {
		t.release(mark)
	}
}

// Freeze has every further change dropped, so that the next [Server.Export]
// is all that a successor needs. Queries are still answered.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen = true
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
			entries, err = appendEntries(entries, value)
			if err != nil {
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
		ours := s.groups.byMGID[theirs.record.MGID]
		if theirs.creator == 0 && (ours == nil || len(theirs.members) >= len(ours.members)) {
			s.policy.sizes.restore(&theirs.record)
		}
	}
	moved := groupMerger{s.groups}.mergeGroups(stored)
	for _, theirs := range stored {
		if ours := s.groups.byMGID[theirs.record.MGID]; ours != nil {
			s.policy.followBroadcast(theirs.record, ours.record, moved)
		}
	}
	s.policy.defined = nil
	if v := s.view.Load(); v != nil {
		for port := range s.policy.defineGroups(s.policy.records(v)) {
			moved[port] = struct{}{}
		}
		for h := range s.hosts.all {
			s.evict(v, h)
		}
	}
	s.timers.afterGrace(s.dropAbsent)
	s.groups.awaitRejoins(stored)
	return moved.sorted(), nil
}

func (s *Server) dropAbsent() {
	v := s.view.Load()
	if v == nil {
		s.timers.afterGrace(s.dropAbsent)
		return
	}
	for h := range s.hosts.all {
		if v.byGUID[h.guid] == nil {
			s.dropHost(h)
		}
	}
}

// restoreEntry adds an alias, a service or a subscription, unless we have one in its place.
func (s *Server) restoreEntry(e entry) {
	switch e.tag {
	case tagAlias:
		alias, index, own := guidAt(e.body), int(e.body[8]), s.aliases.of(e.port)
		if _, taken := s.aliases.ports[alias]; !taken && index > 0 && (index >= len(own) || own[index] == 0) {
			s.aliases.set(e.port, index, alias)
		}
	case tagService:
		var record mad.ServiceRecord
		_ = record.Decode(e.body)
		if s.services.byID[identifyService(&record)] == nil {
			s.services.put(record, e.port)
		}
	case tagSubscription:
		restored, list := subscription{trusted: e.body[len(e.body)-1] != 0}, s.subscriptions.of(e.port)
		_ = restored.info.Decode(e.body)
		restored.to = umad.Address{QP: restored.info.QPN, SL: mad.SL(e.body[len(e.body)-2] & 0xf)}
		if !slices.ContainsFunc(list, func(other subscription) bool { return sameTopic(other.info, restored.info) }) {
			s.subscriptions.set(e.port, append(list, restored))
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
		_ = g.record.Decode(e.body)
		if g.record.MLID.IsMulticast() && byMGID[g.record.MGID] == nil {
			byMGID[g.record.MGID], groups = g, append(groups, g)
		}
	}
	for _, e := range entries {
		if e.tag != tagMember {
			continue
		}
		g, guid := byMGID[mad.GID(e.body)], cmp.Or(guidAt(e.body[16:]), e.port)
		m := member{port: e.port, requester: cmp.Or(guidAt(e.body[24:]), e.port), state: mad.JoinState(e.body[32] & 0xf)}
		if g == nil || m.state == 0 || g.members[guid].state != 0 || guid != e.port && s.aliases.ports[guid] != e.port {
			continue
		}
		g.members[guid] = m
		if m.state.IsFull() {
			g.full++
		}
	}
	groups = slices.DeleteFunc(groups, func(g *group) bool { return g.creator != 0 && g.full == 0 })
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.members) - len(a.members) })
	return groups
}
