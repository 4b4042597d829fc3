package status

import (
	"cmp"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// End is one end of a cable, as it was at some time.
type End struct {
	Place
	Type mad.NodeType
	// GUID is 0 at a switch.
	GUID mad.GUID
	Name string
}

// String has the form of [topology.Port.String].
func (e End) String() string { return fmt.Sprintf("%q (%v) port %d", e.Name, e.Node, e.Number) }

// Host returns the host that the name tells of, or "".
func (e End) Host() string {
	return (&topology.Node{Info: mad.NodeInfo{NodeType: e.Type}, Description: e.Name}).HostName()
}

// Link is a cable as it was at some time.
type Link struct {
	Ends [2]End
	// Ability is the rate at which it runs, or last ran.
	topology.Ability
	Up bool
}

// LinkOf describes the cable between two ports, which is up.
func LinkOf(port, peer *topology.Port) Link {
	end := func(p *topology.Port) End { return End{PlaceOf(p), p.Node.Info.NodeType, p.GUID, p.Node.Description} }
	return Link{[2]End{end(port), end(peer)}, topology.Ability{Width: cmp.Or(port.Width, peer.Width), Speed: cmp.Or(port.Speed, peer.Speed)}, true}
}

// LinksAt returns the cable at a port, or nothing. The port may be nil.
func LinksAt(port *topology.Port) []Link {
	if port == nil || port.Peer == nil {
		return nil
	}
	return []Link{LinkOf(port, port.Peer)}
}

// Named returns the link with the names of a map.
func (l Link) Named(names topology.NameMap) Link {
	for i := range l.Ends {
		l.Ends[i].Name = cmp.Or(names[l.Ends[i].Node], l.Ends[i].Name)
	}
	return l
}
