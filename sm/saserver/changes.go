package saserver

import (
	"cmp"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/mcast"
)

// Changes is what the fabric should hold, of all that has changed.
type Changes struct {
	MFT []mcast.Block
	// Top is for the switches' MulticastFDBTop. See [mcast.Forest.Top].
	Top   mad.LID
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
	for id := range s.staleGUIDs {
		if v.byGUID[id.port] != nil {
			changes.GUIDs = append(changes.GUIDs, GUIDBlock{id.port, id.block, mad.GUIDInfo{GUIDs: s.guidBlock(id)}})
		} else if s.aliasesOf(id.port) != nil {
			continue // restored, and its port may yet be seen
		}
		delete(s.staleGUIDs, id)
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
	for block := range blocksFor(len(s.aliasesOf(port)), mad.GUIDsPerBlock) {
		blocks = append(blocks, GUIDBlock{port, block, mad.GUIDInfo{GUIDs: s.guidBlock(guidBlockID{port, block})}})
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
			if holders := s.byMLID[mlid]; len(holders) == 1 && len(holders[0].members) == 0 {
				displaced = append(displaced, holders[0])
				s.giveUpMLID(holders[0])
				delete(s.staleMLIDs, mlid)
			}
			if s.byMLID[mlid] != nil {
				s.regrow(mlid)
			} else if _, reserved := s.reserved[mlid]; !reserved {
				s.reserved[mlid] = until
			}
		}
	}
	for _, g := range displaced {
		s.takeMLID(g, cmp.Or(s.chooseMLID(g.record.MGID), g.record.MLID))
	}
	s.changed.raise()
	s.afterGrace(func() {
		for mlid, until := range s.reserved {
			if !time.Now().Before(until) {
				delete(s.reserved, mlid)
				s.lowestFree = min(s.lowestFree, mlid)
				s.regrow(mlid)
			}
		}
	})
}

func (s *Server) afterGrace(f func()) {
	var timer *time.Timer
	timer = s.after(s.config.Grace, func() {
		s.timers = slices.DeleteFunc(s.timers, func(other *time.Timer) bool { return other == timer })
		f()
	})
	s.timers = append(s.timers, timer)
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
	if len(s.staleMLIDs) == 0 {
		return
	}
	for mlid := range s.staleMLIDs {
		var members []mcast.Member
		for _, g := range s.byMLID[mlid] {
			members = slices.Grow(members, len(g.members))
			for _, m := range g.members {
				members = append(members, mcast.Member{Port: v.physicalGUID(m.port), Receives: m.state.Receives()})
			}
		}
		s.forest.SetMembers(mlid, members)
	}
	s.staleMLIDs = map[mad.LID]bool{}
}
