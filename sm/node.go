package sm

import (
	"cmp"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// Condition sums up a [Host] or a [Node].
type Condition string

// The conditions.
const (
	ConditionUp Condition = "up"
	// ConditionDegraded means that an adapter is absent, or that a link is down, not Active, or in bad health. The links
	// to its hosts do not count for a switch.
	ConditionDegraded Condition = "degraded"
	ConditionAbsent   Condition = "absent"
)

// Host is a machine with all its adapters.
type Host struct {
	// Name is in lower case, without the domain.
	Name      string
	Condition Condition
	// Doubt, unless it is "", tells why the adapters may not be those of one whole machine. See [ErrHostInDoubt].
	Doubt string
	// Adapters is in the order of their names, with mlx5_9 before mlx5_10.
	Adapters []Node
}

// Node is a switch, an adapter or a router that is in the fabric, or has been.
type Node struct {
	GUID mad.GUID
	Type mad.NodeType
	// Description is as the node's owner set it: any bytes. Name is that of [Config.Names], or else the latest description
	// that named a host, or else the Description.
	Description, Name string
	// Host is "" if the Name tells of none.
	Host      string
	Condition Condition
	// LastSeen is when an absent node was found missing.
	LastSeen time.Time
	// Ports holds all of a node that is present, and those that had a cable of one that is absent.
	Ports []Port
}

// LinkState tells whether a port has a link, and if not why.
type LinkState string

// The states of a link.
const (
	LinkUp LinkState = "up"
	// LinkDown means that the cable is pulled or broken, or that the device at its far end is off.
	LinkDown LinkState = "down"
	// LinkDisabled means that the port, or the one that it was cabled to, has been disabled.
	LinkDisabled LinkState = "disabled"
)

// Port is one port of a [Node].
type Port struct {
	Number mad.PortNumber
	// An end port has a GUID and partitions, and while it is present a LID.
	GUID       mad.GUID
	Partitions []partition.Seat
	LID        mad.LID
	LMC        mad.LMC
	// State is 0 if the node is absent.
	State mad.PortState
	// Link is "" for port 0 of a switch.
	Link LinkState
	// Peer, Width and Speed are those of the cable. If that is not up they are the last that were seen, at LastSeen.
	// Peer is nil if the port has never had one.
	Peer     *LinkEnd
	Width    mad.Width
	Speed    mad.Speed
	MTU      mad.MTU
	LastSeen time.Time
	// Health is the latest verdict on the link, or nil if it has had none.
	Health *health.Verdict
}

// Link is a cable, as an [Event] found it.
type Link struct {
	Ends [2]LinkEnd `json:"ends"`
	Up   bool       `json:"up"`
	// Width, Speed and Gbps are those at which it runs, or last ran.
	Width mad.Width `json:"width,omitzero"`
	Speed mad.Speed `json:"speed,omitzero"`
	Gbps  float64   `json:"rate_gbps,omitzero"`
}

// LinkEnd is one end of a cable.
type LinkEnd struct {
	Node   mad.GUID       `json:"node"`
	Number mad.PortNumber `json:"number"`
	Type   mad.NodeType   `json:"type,omitzero"`
	// GUID is the port's, and 0 at a switch.
	GUID mad.GUID `json:"guid,omitzero"`
	// Name and Host are those of the [Node], and are safe to print.
	Name string `json:"name"`
	Host string `json:"host,omitzero"`
}

func exportedLink(link status.Link, known *inventory.Inventory) Link {
	// A code that has no name could not be read back from the history.
	link.Width, link.Speed = link.Width.Best(), link.Speed.Best()
	if link.Speed.LaneMbps() == 0 {
		link.Speed = 0
	}
	return Link{
		Ends: [2]LinkEnd{exportedEnd(link.Ends[0], known), exportedEnd(link.Ends[1], known)},
		Up:   link.Up, Width: link.Width, Speed: link.Speed, Gbps: mad.LinkRate(link.Width, link.Speed).Gbps(),
	}
}

func exportedEnd(end status.End, known *inventory.Inventory) LinkEnd {
	// An adapter that has just come up may not have its name yet.
	if node := known.Node(end.Node); node != nil && node.Host != "" && end.Host() == "" {
		end.Name = node.Name
	}
	return LinkEnd{end.Node, end.Number, end.Type, end.GUID, plaintext.Printable(end.Name), inventory.HostKey(end.Host())}
}

func rememberedEnd(known *inventory.Inventory, place status.Place) status.End {
	node := cmp.Or(known.Node(place.Node), &inventory.Node{})
	port, _ := node.Port(place.Number)
	return status.End{Place: place, Type: node.Type, GUID: port.GUID, Name: node.Name}
}

// rememberedLink returns the cable that a port has or last had, if any.
func rememberedLink(known *inventory.Inventory, node *inventory.Node, number mad.PortNumber) []status.Link {
	port, _ := node.Port(number)
	if port.Peer.Node == 0 {
		return nil
	}
	ends := [2]status.End{rememberedEnd(known, status.Place{Node: node.GUID, Number: number}), rememberedEnd(known, port.Peer)}
	return []status.Link{{Ends: ends, Ability: port.Ability, Up: port.Lost.IsZero()}}
}
