package sm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// Errors of an [Inventory].
var (
	// ErrUnknown means that no such host or node has been seen.
	ErrUnknown = errors.New("it has not been seen in the fabric")
	// ErrHostInDoubt means that a host's name cannot stand for its ports. Hosts choose their own descriptions, so a name is not
	// trusted if two adapters have the same one, or if only some of a host's adapters have changed theirs.
	// Use the port GUIDs, name the adapters in [Config.Names], or accept a change with [Manager.ForgetNode].
	ErrHostInDoubt = errors.New("the name may not stand for one whole host")
)

// Inventory finds the hosts and nodes of a subnet, also those that have gone. It shows one moment, and is safe for concurrent use.
type Inventory struct {
	known    *inventory.Inventory
	snapshot *Snapshot
	members  *partition.Index
	verdicts map[status.Place]*health.Verdict
}

func verdictsByPlace(round *linkwatch.Round) map[status.Place]*health.Verdict {
	if round == nil {
		return nil
	}
	verdicts := make(map[status.Place]*health.Verdict, 2*len(round.Verdicts))
	for i := range round.Verdicts {
		for _, end := range round.Verdicts[i].Ends {
			verdicts[status.PlaceOf(end.Port)] = &round.Verdicts[i]
		}
	}
	return verdicts
}

// Filter selects the hosts or nodes that meet all its conditions. The zero value selects all.
type Filter struct {
	// Name is a part of the name, in any letter case.
	Name string
	// Type selects the hosts that have such a node.
	Type      mad.NodeType
	Condition Condition
	// Partition selects those with a port in it.
	Partition mad.PKey
}

// Hosts returns the names of the hosts, in order.
func (v *Inventory) Hosts(filter Filter) []string {
	part := strings.ToLower(filter.Name)
	return slices.DeleteFunc(slices.Clone(v.known.HostNames), func(name string) bool {
		host := v.known.Host(name)
		return !strings.Contains(name, part) || filter.Condition != "" && v.hostCondition(host) != filter.Condition ||
			!slices.ContainsFunc(host.Adapters, func(guid mad.GUID) bool { return v.fits(v.known.Node(guid), &filter) })
	})
}

// Nodes returns the node GUIDs, in order.
func (v *Inventory) Nodes(filter Filter) []mad.GUID {
	part := strings.ToLower(filter.Name)
	return slices.DeleteFunc(slices.Clone(v.known.GUIDs), func(guid mad.GUID) bool {
		node := v.known.Node(guid)
		return part != "" && !strings.Contains(strings.ToLower(node.Name), part) || !v.fits(node, &filter) ||
			filter.Condition != "" && v.condition(node) != filter.Condition
	})
}

// fits looks at the type and the partition.
func (v *Inventory) fits(node *inventory.Node, filter *Filter) bool {
	isMember := func(port inventory.Port) bool {
		return slices.ContainsFunc(v.seats(node, port.GUID), func(seat partition.Seat) bool { return seat.Key == filter.Partition.Base() })
	}
	return (filter.Type == 0 || node.Type == filter.Type) && (filter.Partition == 0 || slices.ContainsFunc(node.Ports, isMember))
}

func (v *Inventory) seats(node *inventory.Node, port mad.GUID) []partition.Seat {
	if port == 0 {
		return nil
	}
	return v.members.Seats(port, node.Type, port == v.snapshot.master)
}

// Host returns the host with a name, in any letter case and with or without its domain. It fails with [ErrUnknown].
func (v *Inventory) Host(name string) (Host, error) {
	key := inventory.HostKey(name)
	found := v.known.Host(key)
	if found == nil {
		return Host{}, fmt.Errorf("host %.100q: %w", name, ErrUnknown)
	}
	host := Host{Name: key, Condition: v.hostCondition(found), Doubt: found.Doubt}
	for _, guid := range found.Adapters {
		host.Adapters = append(host.Adapters, v.node(v.known.Node(guid)))
	}
	return host, nil
}

// Ports returns the port GUIDs of hosts, those of absent adapters included. It fails with [ErrUnknown] or [ErrHostInDoubt].
func (v *Inventory) Ports(hosts ...string) (ports []mad.GUID, err error) {
	for _, name := range hosts {
		host := v.known.Host(inventory.HostKey(name))
		switch {
		case host == nil:
			return nil, fmt.Errorf("host %.100q: %w", name, ErrUnknown)
		case host.Doubt != "":
			return nil, fmt.Errorf("host %.100q: %w: %s", name, ErrHostInDoubt, host.Doubt)
		}
		for _, guid := range host.Adapters {
			for _, port := range v.known.Node(guid).Ports {
				ports = append(ports, port.GUID)
			}
		}
	}
	return ports, nil
}

// HostOf returns the name of the host with a port GUID, or "".
func (v *Inventory) HostOf(port mad.GUID) string {
	if node := v.known.ByPort(port); node != nil {
		return node.Host
	}
	return ""
}

// Node returns the node with a node GUID or a port GUID. It fails with [ErrUnknown].
func (v *Inventory) Node(guid mad.GUID) (Node, error) {
	node := v.known.Node(guid)
	if node == nil {
		return Node{}, fmt.Errorf("no node has the GUID %v: %w", guid, ErrUnknown)
	}
	return v.node(node), nil
}

// End names a port of a node. It has only the GUID and the number if the node is unknown.
func (v *Inventory) End(node mad.GUID, number mad.PortNumber) LinkEnd {
	return exportedEnd(rememberedEnd(v.known, status.Place{Node: node, Number: number}), v.known)
}

func (v *Inventory) node(from *inventory.Node) Node {
	node := Node{GUID: from.GUID, Type: from.Type, Description: from.Description, Name: from.Name, Host: from.Host, Condition: v.condition(from), LastSeen: from.Gone}
	live := v.snapshot.fabric.Node(from.GUID)
	if live == nil {
		for _, port := range from.Ports {
			node.Ports = append(node.Ports, v.port(from, port.Number, nil))
		}
		return node
	}
	for i := range live.Ports {
		if i > 0 || live.IsSwitch() {
			node.Ports = append(node.Ports, v.port(from, live.Ports[i].Number, &live.Ports[i]))
		}
	}
	return node
}

// port takes a live port of nil if the node is absent.
func (v *Inventory) port(node *inventory.Node, number mad.PortNumber, live *topology.Port) Port {
	known, _ := node.Port(number)
	port := Port{Number: number, GUID: known.GUID, Partitions: v.seats(node, known.GUID), Width: known.Width, Speed: known.Speed, LastSeen: known.Lost}
	if known.Peer.Node != 0 {
		port.Peer, port.Health = new(v.End(known.Peer.Node, known.Peer.Number)), v.verdict(node, known)
	}
	isDisabled := func(p *topology.Port) bool { return p != nil && p.Peer == nil && p.Info.PhysState == mad.PhysDisabled }
	switch {
	case number == 0:
	case live != nil && (live.Peer != nil || live.Info.State > mad.PortDown && node.Type == mad.NodeSwitch):
		port.Link, port.MTU = LinkUp, live.Info.NeighborMTU
	case isDisabled(live) || isDisabled(known.Peer.In(v.snapshot.fabric)):
		port.Link = LinkDisabled
	default:
		port.Link = LinkDown
	}
	if live != nil {
		port.State = live.Info.State
	}
	if live != nil && known.GUID != 0 && known.Lost.IsZero() {
		port.LID, port.LMC = live.LID(), live.LMC()
	}
	return port
}

// verdict returns nil unless the port still has the cable that was judged, or had it last.
func (v *Inventory) verdict(node *inventory.Node, port inventory.Port) *health.Verdict {
	verdict := v.verdicts[status.Place{Node: node.GUID, Number: port.Number}]
	if verdict != v.verdicts[port.Peer] {
		return nil
	}
	return verdict
}

func (v *Inventory) condition(node *inventory.Node) Condition {
	live := v.snapshot.fabric.Node(node.GUID)
	if live == nil {
		return ConditionAbsent
	}
	for _, port := range node.Ports {
		if peer := v.known.Node(port.Peer.Node); peer == nil || node.Type == mad.NodeSwitch && peer.Type != mad.NodeSwitch {
			continue
		}
		verdict := v.verdict(node, port)
		if !port.Lost.IsZero() || live.Ports[port.Number].Info.State != mad.PortActive || verdict != nil && verdict.State >= health.Degraded {
			return ConditionDegraded
		}
	}
	return ConditionUp
}

func (v *Inventory) hostCondition(host *inventory.Host) Condition {
	condition := v.condition(v.known.Node(host.Adapters[0]))
	for _, guid := range host.Adapters[1:] {
		if v.condition(v.known.Node(guid)) != condition {
			return ConditionDegraded
		}
	}
	return condition
}
