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
	"github.com/ibkit/ibkit/sm/internal/loop"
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
	// A host with more memberships than this keeps them in the other parts of its shard, so that a join does not encode them all.
	mostWithHost = 64

	// Each tag is followed by the fields that are listed beside it.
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
	// dirty holds the parts that have changed since the last export.
	dirty map[int]bool
	// spread holds, by part, the memberships that are not stored with their host.
	spread map[int]map[membershipID]struct{}

	// These need no lock. changes counts all changes, and released those that have been stored.
	changes, released atomic.Uint64
	unsaved           loop.Signal

	// exportMu guards the packer, and the segment of each part as it was last exported. It is taken before Server.mu.
	exportMu sync.Mutex
	packer   packer
	segments [shards * partsPerShard]segment
}

func newJournal() *journal {
	return &journal{spread: map[int]map[membershipID]struct{}{}, unsaved: loop.NewSignal()}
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

func (j *journal) touch(part int) {
	if j.dirty == nil {
		j.dirty = map[int]bool{}
	}
	j.dirty[part] = true
	j.changes.Add(1)
	j.unsaved.Raise()
}

// placeMembership follows a membership that a host has just gained or lost.
func (j *journal) placeMembership(h *host, id membershipID) {
	_, gained := h.memberships[id]
	count := len(h.memberships)
	j.setSpread(h.guid, id, gained && count > mostWithHost)
	if gained && count == mostWithHost+1 || !gained && count == mostWithHost {
		for other := range h.memberships {
			j.setSpread(h.guid, other, gained)
		}
	}
}

func (j *journal) setSpread(port mad.GUID, id membershipID, spread bool) {
	part := hostPart(port)/partsPerShard*partsPerShard + usedByHosts + groupPart(id.group.record.MGID)%(partsPerShard-usedByHosts)
	_, was := j.spread[part][id]
	switch {
	case spread && j.spread[part] == nil:
		j.spread[part] = map[membershipID]struct{}{id: {}}
	case spread:
		j.spread[part][id] = struct{}{}
	case was:
		delete(j.spread[part], id)
	default:
		return
	}
	j.touch(part)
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

func encodeSpread(ids map[membershipID]struct{}) [][]byte {
	encoded := make([][]byte, 0, len(ids))
	for id := range ids {
		b := make([]byte, 0, 2+bodySizes[tagPort]+bodySizes[tagMember])
		encoded = append(encoded, id.append(appendGUID(append(b, tagPort), id.group.members[id.guid].port)))
	}
	return encoded
}

func (id membershipID) append(b []byte) []byte {
	m := id.group.members[id.guid]
	// The port's own GUID is the common case, and zeros compress well.
	other := func(guid mad.GUID) mad.GUID {
		if guid == m.port {
			return 0
		}
		return guid
	}
	b = append(append(b, tagMember), id.group.record.MGID[:]...)
	return append(appendGUID(appendGUID(b, other(id.guid)), other(m.requester)), byte(m.state))
}

func (h *host) append(b []byte) []byte {
	b = appendGUID(append(slices.Grow(b, (min(len(h.memberships), mostWithHost)+1)*(1+bodySizes[tagMember])), tagPort), h.guid)
	for index, alias := range h.aliases {
		if alias != 0 {
			b = append(appendGUID(append(b, tagAlias), alias), byte(index))
		}
	}
	if len(h.memberships) <= mostWithHost {
		for _, id := range slices.SortedFunc(maps.Keys(h.memberships), func(a, b membershipID) int {
			return cmp.Or(compareGIDs(a.group.record.MGID, b.group.record.MGID), cmp.Compare(a.guid, b.guid))
		}) {
			b = id.append(b)
		}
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
