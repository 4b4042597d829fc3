package graph

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Seat is where a host is, or was, cabled. Package routing has the same struct, with its description.
type Seat struct {
	Switch         mad.GUID
	Port           mad.PortNumber
	Host, HostPort mad.GUID
	LID            mad.LID
	LMC            mad.LMC
}

// Seat returns the seat of a host.
func (g *Graph) Seat(end *End) Seat {
	return Seat{
		Switch: g.Switches[end.Switch].GUID(), Port: mad.PortNumber(end.Exit),
		Host: end.Port.Node.GUID(), HostPort: end.Port.GUID, LID: mad.LID(end.LID), LMC: end.Port.Info.LMC,
	}
}

// Departed returns the seats of the hosts of an older graph whose LIDs are not in use in g.
func (g *Graph) Departed(old *Graph) (seats []Seat) {
	for i := range old.Ends {
		if end := &old.Ends[i]; end.Host && !g.inUse(int(end.LID)) {
			seats = append(seats, old.Seat(end))
		}
	}
	return seats
}

func (g *Graph) inUse(lid int) bool { return lid < len(g.Owner) && g.Owner[lid] != None }

// Vacant returns the seats whose port and LIDs nobody has taken, by switch and port. That includes those at
// switches which are not in the graph. Of two seats that claim one port or one LID, it keeps the first.
func (g *Graph) Vacant(seats []Seat) (vacant []Seat) {
	type place struct {
		node mad.GUID
		port mad.PortNumber
	}
	places, lids := map[place]bool{}, map[int]bool{}
	for _, seat := range seats {
		first, count := int(seat.LID), seat.LMC.Count()
		free := seat.LID.IsUnicast() && seat.LMC <= 7 && first+count-1 <= int(mad.MaxUnicastLID)
		for lid := first; free && lid < first+count; lid++ {
			free = !g.inUse(lid) && !lids[lid]
		}
		if !free || places[place{seat.Switch, seat.Port}] || g.taken(seat) {
			continue
		}
		places[place{seat.Switch, seat.Port}] = true
		for lid := first; lid < first+count; lid++ {
			lids[lid] = true
		}
		vacant = append(vacant, seat)
	}
	slices.SortFunc(vacant, func(a, b Seat) int { return cmp.Or(cmp.Compare(a.Switch, b.Switch), cmp.Compare(a.Port, b.Port)) })
	return vacant
}

// taken reports whether a seat's port is no place for its host to return to.
func (g *Graph) taken(seat Seat) bool {
	s := g.Number(seat.Switch)
	if s == None {
		return false
	}
	port := g.Switches[s].Port(seat.Port)
	return port == nil || seat.Port == 0 || seat.Port == mad.NoPort ||
		port.Peer != nil && (port.Peer.Node.IsSwitch() || port.Peer.Info.LID.IsUnicast())
}

// Seated returns g with a host in each of the seats that Vacant returned, or g itself if that adds
// none. The Port of such a host belongs to no Fabric, and has no Peer.
func (g *Graph) Seated(vacant []Seat) *Graph {
	if !slices.ContainsFunc(vacant, func(seat Seat) bool { return g.Number(seat.Switch) != None }) {
		return g
	}
	full := *g
	full.firstEnd = make([]int32, g.Len()+1)
	full.Hosts, full.Sources = slices.Clone(g.Hosts), nil
	full.Ends = make([]End, 0, len(g.Ends)+len(vacant))
	for i, node := range g.Switches {
		s := int32(i)
		full.Ends = append(full.Ends, g.EndsOf(s)...)
		for ; len(vacant) > 0 && vacant[0].Switch <= node.GUID(); vacant = vacant[1:] {
			if seat := vacant[0]; seat.Switch == node.GUID() {
				host := &topology.Port{Node: &topology.Node{Info: mad.NodeInfo{NodeGUID: seat.Host}}, GUID: seat.HostPort}
				host.Info.LID, host.Info.LMC = seat.LID, seat.LMC
				full.addEnd(host, s, byte(seat.Port), true)
			}
		}
		slices.SortFunc(full.Ends[full.firstEnd[s]:], func(a, b End) int { return int(a.Exit) - int(b.Exit) })
		full.closeEnds(s)
	}
	full.indexLIDs()
	return &full
}
