package topology

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// ErrDuplicateGUID is returned when two nodes, or two ports, have the same GUID.
var ErrDuplicateGUID = errors.New("duplicate GUID")

// Fabric is a set of nodes and the cables between them. The zero value is empty and ready for use.
type Fabric struct {
	// Local is the port from which the fabric was seen, or nil if that is unknown.
	Local *Port

	nodes []*Node
	// byGUID holds indexes of nodes, so that a clone can copy it as it is.
	byGUID map[mad.GUID]int32
}

// Add adds a node with info.NumPorts uncabled ports. A switch's port 0 gets info.PortGUID;
// the caller sets the port GUIDs of other nodes.
func (f *Fabric) Add(info mad.NodeInfo, description string) (*Node, error) {
	if f.Node(info.NodeGUID) != nil {
		return nil, fmt.Errorf("%w: two nodes are %v", ErrDuplicateGUID, info.NodeGUID)
	}
	node := &Node{Info: info, Description: description, Ports: make([]Port, int(info.NumPorts)+1)}
	for i := range node.Ports {
		node.Ports[i] = Port{Node: node, Number: mad.PortNumber(i)}
	}
	if node.IsSwitch() {
		node.Ports[0].GUID = cmp.Or(info.PortGUID, info.NodeGUID)
	}
	f.insert(node)
	return node, nil
}

func (f *Fabric) insert(node *Node) {
	if f.byGUID == nil {
		f.byGUID = map[mad.GUID]int32{}
	}
	node.index = len(f.nodes)
	f.nodes = append(f.nodes, node)
	f.byGUID[node.GUID()] = int32(node.index)
}

// RemoveFunc removes the nodes for which remove returns true, and their cables.
// The others keep their order, but not their [Node.Index].
func (f *Fabric) RemoveFunc(remove func(*Node) bool) {
	// The look-up by GUID needs the list as it is for as long as remove may be called.
	f.nodes = slices.DeleteFunc(slices.Clone(f.nodes), func(node *Node) bool {
		if !remove(node) {
			return false
		}
		for i := range node.Ports {
			node.Ports[i].Disconnect()
		}
		if f.Local != nil && f.Local.Node == node {
			f.Local = nil
		}
		delete(f.byGUID, node.GUID())
		return true
	})
	for i, node := range f.nodes {
		node.index, f.byGUID[node.GUID()] = i, int32(i)
	}
}

// Nodes returns all nodes, in the order in which they were added. Do not modify the slice.
func (f *Fabric) Nodes() []*Node { return f.nodes }

// Node returns the node with the given node GUID, or nil.
func (f *Fabric) Node(guid mad.GUID) *Node {
	if index, found := f.byGUID[guid]; found {
		return f.nodes[index]
	}
	return nil
}

// Switches yields the switches.
func (f *Fabric) Switches() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, node := range f.nodes {
			if node.IsSwitch() && !yield(node) {
				return
			}
		}
	}
}

// EndPorts yields the ports that take a LID: port 0 of each switch, the cabled
// ports of other nodes, and the local port.
func (f *Fabric) EndPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, node := range f.nodes {
			ports := node.Ports
			if node.IsSwitch() {
				ports = ports[:1]
			}
			for i := range ports {
				port := &ports[i]
				if (node.IsSwitch() || port.Peer != nil || port == f.Local) && !yield(port) {
					return
				}
			}
		}
	}
}

// Links yields the two ends of each cable, once for each cable.
func (f *Fabric) Links() iter.Seq2[*Port, *Port] {
	return func(yield func(*Port, *Port) bool) {
		for _, node := range f.nodes {
			for port, peer := range node.Links() {
				first := cmp.Or(cmp.Compare(node.index, peer.Node.index), cmp.Compare(port.Number, peer.Number)) <= 0
				if first && !yield(port, peer) {
					return
				}
			}
		}
	}
}

// Clone returns a copy that shares nothing with f. Its nodes have the same indexes.
func (f *Fabric) Clone() *Fabric {
	count := 0
	for _, node := range f.nodes {
		count += len(node.Ports)
	}
	// Each repair of a fabric starts with a clone, so all nodes and all ports are allocated at once.
	nodes, ports := make([]Node, len(f.nodes)), make([]Port, count)
	clone := &Fabric{nodes: make([]*Node, len(f.nodes)), byGUID: maps.Clone(f.byGUID)}
	for i, node := range f.nodes {
		n := len(node.Ports)
		nodes[i], clone.nodes[i] = *node, &nodes[i]
		nodes[i].Ports, ports = ports[:n:n], ports[n:]
	}
	twin := func(port *Port) *Port {
		if port == nil {
			return nil
		}
		return &nodes[port.Node.index].Ports[port.Number]
	}
	for index, node := range clone.nodes {
		copy(node.Ports, f.nodes[index].Ports)
		for i := range node.Ports {
			port := &node.Ports[i]
			port.Node, port.Peer = node, twin(port.Peer)
		}
	}
	clone.Local = twin(f.Local)
	return clone
}
