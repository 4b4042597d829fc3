package saserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/mcast"
)

// Changes holds the blocks of the devices' tables that should be written.
type Changes struct {
	// MFT holds blocks of multicast tables, for [mcast.Write].
	MFT []mcast.Block
	// Top is for the switches' MulticastFDBTop. See [mcast.Forest.Top].
	Top mad.LID
	// GUIDs holds blocks of the ports' tables of alias GUIDs.
	GUIDs []GUIDBlock
}

// GUIDBlock is one block of a port's GUIDs.
type GUIDBlock struct {
	Port  mad.GUID
	Block int
	Info  mad.GUIDInfo
}

// Changed receives when [Server.Changes] may have something new.
func (s *Server) Changed() <-chan struct{} { return s.changed }

// Changes returns each change once. However many joins came since the last call, a block is in it once.
func (s *Server) Changes() Changes {
	s.forestMu.Lock()
	defer s.forestMu.Unlock()
	s.updateForest()
	changes := Changes{MFT: s.forest.Changes(), Top: s.forest.Top()}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.view.Load()
	if v == nil {
		return changes
	}
	for id := range s.aliases.stale {
		if v.byGUID[id.port] != nil {
			changes.GUIDs = append(changes.GUIDs, GUIDBlock{id.port, id.block, mad.GUIDInfo{GUIDs: s.aliases.guidBlock(id)}})
		} else if s.aliases.of(id.port) != nil {
			// The aliases were restored, and their port may yet be seen.
			continue
		}
		delete(s.aliases.stale, id)
	}
	slices.SortFunc(changes.GUIDs, func(a, b GUIDBlock) int { return cmp.Or(cmp.Compare(a.Port, b.Port), a.Block-b.Block) })
	return changes
}

// SwitchMFT returns all the blocks that a switch should hold, up to the top and empty ones too.
func (s *Server) SwitchMFT(node mad.GUID) []mcast.Block {
	s.forestMu.Lock()
	defer s.forestMu.Unlock()
	s.updateForest()
	return s.forest.Switch(node)
}

// PortGUIDs returns the blocks that a port should hold, up to its last alias.
func (s *Server) PortGUIDs(port mad.GUID) []GUIDBlock {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var blocks []GUIDBlock
	for block := range blocksFor(len(s.aliases.of(port)), mad.GUIDsPerBlock) {
		blocks = append(blocks, GUIDBlock{port, block, mad.GUIDInfo{GUIDs: s.aliases.guidBlock(guidBlockID{port, block})}})
	}
	return blocks
}

// Inherit takes in multicast tables as they were read from switches. Trees that
// fit their groups are then left as they are. An MLID of no known group keeps its
// entries, and is given to no group, for [Config.Grace]: its members use it until they register again.
func (s *Server) Inherit(blocks []mcast.Block) {
	s.forestMu.Lock()
	defer s.forestMu.Unlock()
	s.forest.Inherit(blocks)
	s.mu.Lock()
	defer s.mu.Unlock()
	until := time.Now().Add(s.config.Grace)
	var displaced []*group
	for i := range blocks {
		for mlid := range blocks[i].MLIDs {
			// A group of the policy that nobody has joined yet may have taken the MLID only by chance.
			if holders := s.groups.byMLID[mlid]; len(holders) == 1 && len(holders[0].members) == 0 {
				displaced = append(displaced, holders[0])
				s.groups.giveUpMLID(holders[0])
				delete(s.groups.staleMLIDs, mlid)
			}
			if s.groups.byMLID[mlid] != nil {
				s.groups.markStale(mlid)
			} else if _, reserved := s.groups.reserved[mlid]; !reserved {
				s.groups.reserved[mlid] = until
			}
		}
	}
	for _, g := range displaced {
		s.groups.takeMLID(g, cmp.Or(s.groups.chooseMLID(g.record.MGID), g.record.MLID))
	}
	s.changed.Raise()
	s.timers.afterGrace(func() {
		for mlid, until := range s.groups.reserved {
			if !time.Now().Before(until) {
				delete(s.groups.reserved, mlid)
				s.groups.lowestFree = min(s.groups.lowestFree, mlid)
				s.groups.markStale(mlid)
			}
		}
	})
}

// updateForest hands the forest the fabric and the memberships as they are now.
func (s *Server) updateForest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.view.Load()
	if v == nil {
		return
	}
	s.forest.SetFabric(v.Fabric)
	s.forest.SetRoutes(v.Routes)
	if len(s.groups.staleMLIDs) == 0 {
		return
	}
	for mlid := range s.groups.staleMLIDs {
		var members []mcast.Member
		for _, g := range s.groups.byMLID[mlid] {
			members = slices.Grow(members, len(g.members))
			for _, m := range g.members {
				members = append(members, mcast.Member{Port: v.physicalGUID(m.port), Receives: m.state.Receives()})
			}
		}
		s.forest.SetMembers(mlid, members)
	}
	s.groups.staleMLIDs = map[mad.LID]bool{}
}

// TakeShortage returns the ports that have lost a group to another partition, and must
// register again. It also reports whether [Server.Shortages] has changed since the last call.
func (s *Server) TakeShortage() (reregister []mad.GUID, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reregister, changed = s.groups.shares.displaced.sorted(), s.groups.shares.changed
	clear(s.groups.shares.displaced)
	s.groups.shares.changed = false
	return reregister, changed
}

// Shortages tells of the groups that could not be made. They are problems if the switches have
// no multicast LID left, and warnings if only a partition has used up its share.
func (s *Server) Shortages() (problems, warnings []error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if missing := s.groups.shares.missing; len(missing) > 0 {
		problems = append(problems, fmt.Errorf("%w: the switches have no multicast LID left for %d of the policy's groups, such as %v", ports.ErrCapacity, len(missing), missing[0]))
	}
	for _, key := range slices.Sorted(maps.Keys(s.groups.shares.short)) {
		if s.groups.shares.short[key] {
			problems = append(problems, fmt.Errorf("%w: a group of partition %v was refused, because no multicast LID is free", ports.ErrCapacity, key))
		} else {
			warnings = append(warnings, fmt.Errorf("%w: a group of partition %v was refused, because the free multicast LIDs are kept for other partitions", ports.ErrCapacity, key))
		}
	}
	return problems, warnings
}

// Notes tells which of the policy's groups have kept an MTU or a rate that the policy
// does not set, and for which the policy has changed one. It holds the first hundred.
func (s *Server) Notes() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.policy.sizes.notes)
}

// Groups returns a copy of the groups, in order of MGID, with their members in order of GUID.
func (s *Server) Groups() []Group {
	s.mu.RLock()
	groups := make([]Group, 0, len(s.groups.byMGID))
	for _, g := range s.groups.byMGID {
		members := make([]Member, 0, len(g.members))
		for guid, m := range g.members {
			members = append(members, Member{GUID: guid, Port: m.port, State: m.state, Proxy: m.requester != m.port})
		}
		groups = append(groups, Group{Record: g.record, Permanent: g.creator == 0, Members: members})
	}
	s.mu.RUnlock()
	for _, g := range groups {
		slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.GUID, b.GUID) })
	}
	slices.SortFunc(groups, func(a, b Group) int { return compareGIDs(a.Record.MGID, b.Record.MGID) })
	return groups
}

// AliasMembers lists those of a plan.
func (s *Server) AliasMembers(plan *partition.Plan) (found []AliasMember) {
	if !s.aliases.exist.Load() {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, part := range plan.Partitions() {
		for _, member := range part.Members {
			port, isAlias := s.aliases.ports[member.GUID]
			if !isAlias || plan.Keys(member.GUID) != nil {
				continue
			}
			key := part.Key
			if member.Membership != partition.Limited {
				key = key.Full()
			}
			if plan.Key(port, key) < key {
				found = append(found, AliasMember{member.GUID, port, key})
			}
		}
	}
	return found
}

// refuse appends a reply that repeats a well-formed request, with an error status.
func (s *Server) refuse(request, out []byte, status mad.Status) []byte {
	var header mad.SAHeader
	_ = header.Decode(request)
	s.config.Counters.count(header.AttributeID, status)
	header = replyHeader(header, status)
	end := len(out) + mad.Size
	out = append(header.Append(out), request[mad.SAHeaderSize:min(len(request), mad.Size)]...)
	return padTo(out, end)
}
