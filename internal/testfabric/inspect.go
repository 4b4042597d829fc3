package testfabric

import (
	"encoding/binary"
	"iter"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Topology returns a copy of the fabric as it is now, reachable or not: the links that are
// up, and each node's and port's attributes. Its nodes have the indexes and GUIDs of those given to [New].
func (f *Fabric) Topology() *topology.Fabric {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.source.Clone()
	for i, twin := range now.Nodes() {
		n := &f.nodes[i]
		twin.Info.PartitionCap, twin.Info.DeviceID, twin.Description = n.info.PartitionCap, n.info.DeviceID, n.description.String()
		if n.isSwitch() {
			twin.Switch = n.switchInfo
		}
		for j := range n.ports {
			p, port := n.port(mad.PortNumber(j)), &twin.Ports[j]
			if p == nil {
				continue
			}
			port.Info, port.Peer, port.Width, port.Speed = p.info, nil, 0, 0
			if p.endPort != nil {
				port.GUID = p.guid
			}
			if far := p.far(); far != nil {
				port.Peer = &now.Nodes()[far.node.source.Index()].Ports[far.number]
				port.Width, port.Speed = p.info.LinkWidthActive, p.speed
			}
		}
	}
	return now
}

func read[T any](f *Fabric, get func() T) T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return get()
}

// PortInfo returns what a port holds, its M_Key included.
func (f *Fabric) PortInfo(p *topology.Port) mad.PortInfo {
	return read(f, func() mad.PortInfo {
		f.port(p).end().expireLease()
		return f.port(p).info
	})
}

// LID returns the base LID at which a port is managed.
func (f *Fabric) LID(p *topology.Port) mad.LID { return f.PortInfo(p.EndPort()).LID }

// NodeInfo returns what a node answers at port p.
func (f *Fabric) NodeInfo(p *topology.Port) mad.NodeInfo {
	return read(f, func() mad.NodeInfo { return f.port(p).nodeInfo() })
}

func (p *port) nodeInfo() mad.NodeInfo {
	info := p.node.info
	info.PortGUID, info.LocalPort = p.end().guid, p.number
	return info
}

// SwitchInfo returns what a switch holds.
func (f *Fabric) SwitchInfo(n *topology.Node) mad.SwitchInfo {
	return read(f, func() mad.SwitchInfo { return f.node(n).switchInfo })
}

// LFT returns a switch's static way out for each LID from 0 to its LinearFDBTop.
func (f *Fabric) LFT(n *topology.Node) []byte {
	return read(f, func() []byte {
		own := f.node(n)
		table := make([]byte, int(own.switchInfo.LinearFDBTop)+1)
		for i := copy(table, own.lft); i < len(table); i++ {
			table[i] = byte(mad.NoPort)
		}
		for i := 0; own.isAdaptive() && i < len(table); i++ {
			table[i] = byte(own.adaptiveRoute(mad.LID(i)).Port)
		}
		return table
	})
}

// MFT returns the ports to which a switch's table sends a group.
func (f *Fabric) MFT(n *topology.Node, mlid mad.LID) []mad.PortNumber {
	return read(f, func() []mad.PortNumber { return f.node(n).multicastPorts(mlid) })
}

// PKeys returns a port's whole P_Key table, empty entries included.
func (f *Fabric) PKeys(p *topology.Port) []mad.PKey {
	return read(f, func() []mad.PKey { return f.port(p).pkeyTable() })
}

// GUIDs returns an end port's whole GUID table, starting with its own.
func (f *Fabric) GUIDs(p *topology.Port) []mad.GUID {
	return read(f, func() []mad.GUID {
		end := f.port(p).end()
		guids := make([]mad.GUID, end.info.GUIDCap)
		for i := range guids {
			guids[i] = end.guidAt(i)
		}
		return guids
	})
}

// SLToVL returns the map for packets that leave by out. On a switch they entered by port in.
func (f *Fabric) SLToVL(in mad.PortNumber, out *topology.Port) mad.SLToVLTable {
	return read(f, func() (table mad.SLToVLTable) {
		_ = table.Decode(binary.BigEndian.AppendUint64(nil, f.port(out).lanes.get(in)))
		return table
	})
}

// VLArbitration returns a port's whole low-priority and high-priority tables.
func (f *Fabric) VLArbitration(p *topology.Port) (low, high []mad.VLWeight) {
	f.changePort(p, func(p *port) {
		size := p.node.device.ArbitrationCap
		low, high = make([]mad.VLWeight, size), make([]mad.VLWeight, size)
		if p.arbitration != nil {
			copy(low, p.arbitration[0][:])
			copy(high, p.arbitration[1][:])
		}
	})
	return low, high
}

// Reregistrations returns how often an end port was sent ClientReregister.
func (f *Fabric) Reregistrations(p *topology.Port) int {
	return read(f, func() int { return f.port(p).end().reregistrations })
}

func (f *Fabric) endPorts() iter.Seq[*port] {
	return func(yield func(*port) bool) {
		for i := range f.nodes {
			for j := range f.nodes[i].ports {
				if p := &f.nodes[i].ports[j]; p.endPort != nil && !yield(p) {
					return
				}
			}
		}
	}
}

// neighbours returns the far ends of the links that are up at an end port, which for a switch are all of them.
func (p *port) neighbours() []*port {
	own := p.node.ports[p.number:][:1]
	if p.number == 0 {
		own = p.node.ports
	}
	var fars []*port
	for i := range own {
		if far := own[i].far(); far != nil {
			fars = append(fars, far)
		}
	}
	return fars
}
