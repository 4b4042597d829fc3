package testfabric

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Adaptive is the model of a switch's adaptive routing. No open source says how a real switch ties its
// two tables together, so the model takes the worst case: while adaptive routing is enabled the linear table
// is not used, and reads back as the static ports. It is empty afterwards, but for the blocks written meanwhile.
type Adaptive struct {
	// Groups is the number of port groups. With 0 the switch has no adaptive routing.
	Groups uint16
	// LinearWritesApply has a Set of the linear table also make those LIDs static in the adaptive one.
	LinearWritesApply bool
	// OtherRouteModifier and OtherGroupModifier take the block from the upper half of the modifier, and the
	// number of a table from the lower. Only table 0 is used, but each reads back what it was given.
	OtherRouteModifier, OtherGroupModifier bool
}

// adaptiveState is what a switch holds. Its tables are kept by modifier.
type adaptiveState struct {
	info   mad.AdaptiveRoutingInfo
	routes map[uint32]*mad.AdaptiveForwardingTable
	groups map[uint32]*mad.AdaptiveGroupTable
	// turn makes the choices among a group's ports.
	turn int
}

func newAdaptiveState(model Adaptive) *adaptiveState {
	if model.Groups == 0 {
		return nil
	}
	return &adaptiveState{
		info: mad.AdaptiveRoutingInfo{
			PerSLCapable: true, PerTransportCapable: true, RecoveryCapable: true, GroupTableCap: 1, GroupCap: model.Groups, SubgroupsCap: 3, Version: 2,
		},
		routes: map[uint32]*mad.AdaptiveForwardingTable{}, groups: map[uint32]*mad.AdaptiveGroupTable{},
	}
}

func (n *node) isAdaptive() bool { return n.adaptive != nil && n.adaptive.info.Enabled }

func blockModifier(block int, other bool) uint32 {
	if other {
		return uint32(block) << 16
	}
	return uint32(block)
}

func modifierBlock(modifier uint32, other bool) int {
	if other {
		return int(modifier >> 16)
	}
	return int(modifier)
}

// routeBlock returns a block by its modifier. At power-on it has no routes.
func (a *adaptiveState) routeBlock(modifier uint32) *mad.AdaptiveForwardingTable {
	if a.routes[modifier] == nil {
		a.routes[modifier] = new(mad.AdaptiveForwardingTable)
		for i := range mad.AdaptiveRoutesPerBlock {
			a.routes[modifier].Routes[i] = mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.NoPort}
		}
	}
	return a.routes[modifier]
}

func (a *adaptiveState) groupBlock(modifier uint32) *mad.AdaptiveGroupTable {
	if a.groups[modifier] == nil {
		a.groups[modifier] = new(mad.AdaptiveGroupTable)
	}
	return a.groups[modifier]
}

func (n *node) adaptiveRoute(lid mad.LID) *mad.AdaptiveRoute {
	modifier := blockModifier(int(lid)/mad.AdaptiveRoutesPerBlock, n.device.Vendor.Adaptive.OtherRouteModifier)
	return &n.adaptive.routeBlock(modifier).Routes[lid%mad.AdaptiveRoutesPerBlock]
}

// group returns the first port set of a group.
func (n *node) group(group uint16) *mad.PortSet {
	set := int(group) * (int(n.adaptive.info.Subgroups) + 1)
	modifier := blockModifier(set/mad.PortSetsPerBlock, n.device.Vendor.Adaptive.OtherGroupModifier)
	return &n.adaptive.groupBlock(modifier).Sets[set%mad.PortSetsPerBlock]
}

func (r *request) adaptiveRouting() mad.Status {
	switch {
	case r.node.adaptive == nil:
		return mad.StatusUnsupportedAttribute
	case r.header.AttributeID == mad.AttrAdaptiveRoutingInfo:
		return r.adaptiveInfo()
	case r.header.AttributeID == mad.AttrAdaptiveGroupTable:
		return r.adaptiveGroups()
	}
	return r.adaptiveRoutes()
}

func (r *request) adaptiveInfo() mad.Status {
	have := &r.node.adaptive.info
	if r.set {
		var want mad.AdaptiveRoutingInfo
		_ = want.Decode(r.payload)
		if want.Subgroups > have.SubgroupsCap || want.GroupTop >= have.GroupCap {
			return r.refuse(r.to.end(), "the switch has not so many groups or subgroups")
		}
		if want.Enabled && !have.Enabled {
			r.node.lft = nil
		}
		have.Enabled, have.Recovery, have.SendNotifications, have.NoFallback = want.Enabled, want.Recovery, want.SendNotifications, want.NoFallback
		have.PerSLEnabled, have.SLs, have.StaticTransports = want.PerSLEnabled, want.SLs, want.StaticTransports
		have.Subgroups, have.GroupTop, have.HashFeatures, have.HashedSLs = want.Subgroups, want.GroupTop, want.HashFeatures, want.HashedSLs
	}
	have.Append(r.blank())
	return mad.StatusOK
}

func (r *request) adaptiveGroups() mad.Status {
	n, info := r.node, &r.node.adaptive.info
	first := modifierBlock(r.header.Modifier, n.device.Vendor.Adaptive.OtherGroupModifier) * mad.PortSetsPerBlock
	if first >= int(info.GroupCap)*(int(info.Subgroups)+1) {
		return r.refuse(r.to.end(), "the block is beyond the switch's %d groups", info.GroupCap)
	}
	held := n.adaptive.groupBlock(r.header.Modifier)
	if r.set {
		var want mad.AdaptiveGroupTable
		_ = want.Decode(r.payload)
		for _, port := range append(want.Sets[0].Ports(), want.Sets[1].Ports()...) {
			if port == 0 || n.port(port) == nil {
				return r.refuse(r.to.end(), "port %d cannot be in a group", port)
			}
		}
		*held = want
	}
	held.Append(r.blank())
	return mad.StatusOK
}

func (r *request) adaptiveRoutes() mad.Status {
	n := r.node
	if modifierBlock(r.header.Modifier, n.device.Vendor.Adaptive.OtherRouteModifier)*mad.AdaptiveRoutesPerBlock >= int(n.switchInfo.LinearFDBCap) {
		return r.refuse(r.to.end(), "the block is beyond the table's %d entries", n.switchInfo.LinearFDBCap)
	}
	held := n.adaptive.routeBlock(r.header.Modifier)
	if r.set {
		var want mad.AdaptiveForwardingTable
		_ = want.Decode(r.payload)
		for _, route := range want.Routes {
			if route.Port != mad.NoPort && n.port(route.Port) == nil || route.Group >= n.adaptive.info.GroupCap {
				return r.refuse(r.to.end(), "a LID is routed to port %d or group %d, which the switch lacks", route.Port, route.Group)
			}
		}
		*held = want
	}
	held.Append(r.blank())
	return mad.StatusOK
}

// overlayLinear follows a Get or a Set of a block of the linear table, on a switch with adaptive routing.
func (r *request) overlayLinear(first int) {
	n := r.node
	for i := range r.payload {
		switch route := n.adaptiveRoute(mad.LID(first + i)); {
		case r.set && n.device.Vendor.Adaptive.LinearWritesApply:
			*route = mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.PortNumber(r.payload[i])}
		case !r.set && n.isAdaptive():
			r.payload[i] = byte(route.Port)
		}
	}
}

// choices returns the ports by which a switch may forward a packet. A port that has failed stays
// among them unless recovery is enabled. The list holds nil where the packet has no route.
func (n *node) choices(lid mad.LID, c packetFields) []*port {
	static := []*port{n.lookUp(lid)}
	if !n.isAdaptive() || static[0] == nil {
		return static
	}
	info, route := &n.adaptive.info, n.adaptiveRoute(lid)
	if c.transport == 0 || info.StaticTransports&c.transport != 0 || info.PerSLEnabled && !info.SLs.Has(c.sl) || route.Mode == mad.AdaptiveStatic {
		return static
	}
	var ports []*port
	for _, number := range n.group(route.Group).Ports() {
		if p := n.port(number); !info.Recovery || p.info.State >= mad.PortArmed {
			ports = append(ports, p)
		}
	}
	if len(ports) == 0 {
		return static
	}
	return ports
}

// choose takes each of the choices in turn.
func (n *node) choose(lid mad.LID, c packetFields) *port {
	if !n.isAdaptive() {
		return n.lookUp(lid)
	}
	ports := n.choices(lid, c)
	n.adaptive.turn++
	return ports[n.adaptive.turn%len(ports)]
}

// AdaptiveInfo returns a switch's settings, which are zero if it has no adaptive routing.
func (f *Fabric) AdaptiveInfo(n *topology.Node) (info mad.AdaptiveRoutingInfo) {
	f.changeNode(n, func(n *node) {
		if n.adaptive != nil {
			info = n.adaptive.info
		}
	})
	return info
}

// EnableAdaptive leaves a switch as NVIDIA's manager would, without a packet: its routes become the static
// ports, and each LID gets a group of the ports that group returns for it, if there are any. Groups have two port sets.
func (f *Fabric) EnableAdaptive(sw *topology.Node, group func(mad.LID) []mad.PortNumber) {
	f.changeNode(sw, func(n *node) {
		info := &n.adaptive.info
		info.Subgroups, info.Recovery, info.SendNotifications, info.StaticTransports = 1, true, true, mad.TransportUD|mad.TransportUC
		var sets []mad.PortSet
		for lid, exit := range n.lft {
			route := mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.PortNumber(exit)}
			if set := mad.NewPortSet(group(mad.LID(lid))...); set != (mad.PortSet{}) {
				if !slices.Contains(sets, set) {
					sets = append(sets, set)
				}
				route.Mode, route.Group = mad.AdaptiveFree, uint16(slices.Index(sets, set))
				*n.group(route.Group) = set
			}
			*n.adaptiveRoute(mad.LID(lid)) = route
		}
		info.Enabled, n.lft = true, nil
	})
}
