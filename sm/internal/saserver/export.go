package saserver

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
)

// A stored value is formatVersion, and then a zlib stream of entries: each a tag and a body of fixed size.
const (
	formatVersion = 1

	hostShards, groupShards = 32, 8
	shards                  = hostShards + groupShards
	// Each shard is kept in parts, and a change encodes and compresses only its own again.
	// Small parts compress less well, which matters for the hosts: they are most of what is stored.
	partsPerShard, usedByHosts = 64, 16
	hostParts, groupParts      = hostShards * partsPerShard, groupShards * partsPerShard

	tagGroup        = 'g' // record, creator
	tagPort         = 'p' // GUID; the other entries belong to the port before them
	tagAlias        = 'a' // GUID, index
	tagMember       = 'm' // MGID, alias or 0, proxy or 0, join state
	tagService      = 's' // record
	tagSubscription = 'i' // InformInfo, service level, trusted
)

var bodySizes = map[byte]int{tagGroup: 60, tagPort: 8, tagAlias: 9, tagMember: 33, tagService: 176, tagSubscription: 38}

// Mark stands for all changes up to one moment.
type Mark uint64

// journal tells what is still to be stored.
type journal struct {
	dirty             map[int]bool // by part; guarded by Server.mu
	changes, released atomic.Uint64

	exportMu sync.Mutex
	packer   packer
	segments [shards * partsPerShard]segment // by part, as of the last export
}

// mix spreads the bits of n. The shard of a stored entry depends on it, so it must not change.
func mix(n uint64) uint64 {
	n = (n ^ n>>32) * 0x9e3779b97f4a7c15
	return n ^ n>>32
}

// partOf spreads hashes over the parts of some shards. The shard is the hash modulo their number.
func partOf(hash, shards, parts uint64) int {
	return int(hash%shards*partsPerShard + hash/shards%parts)
}

func hostPart(port mad.GUID) int { return partOf(mix(uint64(port)), hostShards, usedByHosts) }

// groupPart counts on from the hosts' parts.
func groupPart(mgid mad.GID) int {
	return hostParts + partOf(mix(mix(uint64(mgid.Prefix()))^uint64(mgid.GUID())), groupShards, partsPerShard)
}

func shardKey(shard int) string { return fmt.Sprintf("sa-%02d", shard) }

func (s *Server) touch(part int) {
	if s.dirty == nil {
		s.dirty = map[int]bool{}
	}
	s.dirty[part] = true
	s.changes.Add(1)
	s.unsaved.raise()
}

// Unsaved receives when [Server.Export] may have something new.
func (s *Server) Unsaved() <-chan struct{} { return s.unsaved }

// Export returns the values that have changed since the last call, or all 40, by
// key. Ask for all in the first write of a term, and after one that failed.
// Service keys are among them.
func (s *Server) Export(all bool) (map[string][]byte, Mark) {
	s.exportMu.Lock()
	defer s.exportMu.Unlock()
	parts, mark := s.collect()
	var changed [shards]bool
	for part, entries := range parts {
		s.segments[part], changed[part/partsPerShard] = s.packer.pack(entries), true
	}
	values := map[string][]byte{}
	for shard := range shards {
		if changed[shard] || all {
			values[shardKey(shard)] = storedValue(s.segments[shard*partsPerShard:][:partsPerShard])
		}
	}
	return values, mark
}

// collect returns the encoded groups and hosts of the parts that have changed. It takes them
// at one moment, since a member is of no use without its group, nor a group without a member.
func (s *Server) collect() (map[int][][]byte, Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := make(map[int][][]byte, len(s.dirty))
	for part := range s.dirty {
		if part < hostParts {
			parts[part] = encodeHosts(s.hosts[part])
		} else {
			parts[part] = encodeGroups(s.byPart[part-hostParts])
		}
	}
	s.dirty = nil
	return parts, Mark(s.changes.Load())
}

// Release sends the replies that wait for the changes up to mark. See [Config.HoldReplies].
func (s *Server) Release(mark Mark) {
	for old := s.released.Load(); old < uint64(mark) && !s.released.CompareAndSwap(old, uint64(mark)); {
		old = s.released.Load()
	}
	if t := s.transport.Load(); t != nil {
		t.release(mark)
	}
}

func appendGUID(b []byte, guid mad.GUID) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(guid))
}

func encodeGroups(groups []*group) [][]byte {
	encoded := make([][]byte, len(groups))
	for i, g := range groups {
		encoded[i] = appendGUID(g.record.Append(append(make([]byte, 0, 1+bodySizes[tagGroup]), tagGroup)), g.creator)
	}
	return encoded
}

func encodeHosts(hosts map[mad.GUID]*host) [][]byte {
	encoded := make([][]byte, 0, len(hosts))
	for _, h := range hosts {
		if h.stored == nil {
			h.stored = h.append(nil)
		}
		encoded = append(encoded, h.stored)
	}
	return encoded
}

func (h *host) append(b []byte) []byte {
	b = appendGUID(append(slices.Grow(b, (len(h.memberships)+1)*(1+bodySizes[tagMember])), tagPort), h.guid)
	for index, alias := range h.aliases {
		if alias != 0 {
			b = append(appendGUID(append(b, tagAlias), alias), byte(index))
		}
	}
	ids := slices.AppendSeq(make([]membershipID, 0, len(h.memberships)), maps.Keys(h.memberships))
	slices.SortFunc(ids, func(a, b membershipID) int {
		return cmp.Or(compareGIDs(a.group.record.MGID, b.group.record.MGID), cmp.Compare(a.guid, b.guid))
	})
	// The port's own GUID is the common case, and zeros compress well.
	other := func(guid mad.GUID) mad.GUID {
		if guid == h.guid {
			return 0
		}
		return guid
	}
	for _, id := range ids {
		m := id.group.members[id.guid]
		b = append(append(b, tagMember), id.group.record.MGID[:]...)
		b = append(appendGUID(appendGUID(b, other(id.guid)), other(m.requester)), byte(m.state))
	}
	for _, entry := range h.services {
		b = entry.record.Append(append(b, tagService))
	}
	for _, entry := range h.subscriptions {
		b = append(entry.info.Append(append(b, tagSubscription)), byte(entry.to.SL), 0)
		if entry.trusted {
			b[len(b)-1] = 1
		}
	}
	return b
}
