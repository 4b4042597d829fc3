package sm

import (
	"bytes"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/mcast"
	"github.com/ibkit/ibkit/topology"
)

// readBack reads the P_Keys and the unicast routes of the nodes, as far as they are in use.
func (r *round) readBack(nodes []*topology.Node) {
	var ends []*topology.Port
	var switches []*topology.Node
	for _, node := range nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.EndPort() == port && inUse(port) {
				ends = append(ends, port)
			}
		}
		if node.IsSwitch() && inUse(&node.Ports[0]) {
			switches = append(switches, node)
		}
	}
	each(r, ends, func(end *topology.Port) {
		for _, port := range keyHolders(end) {
			state := r.port(port)
			before := state.keys()
			state.keysSure = false
			if err := r.readKeys(port); err != nil {
				r.fail(port, err)
			}
			state.keysDone = state.keysDone && state.keysSure && sameKeys(before, state.keys())
		}
	})
	each(r, switches, r.readRoutes)
}

func (r *round) readRoutes(node *topology.Node) {
	d, top := r.device(node), node.Switch.LinearFDBTop
	entries := min(int(top)+1, int(node.Switch.LinearFDBCap))
	if !top.IsUnicast() {
		entries = 0
	}
	table := make([]byte, 0, entries+mad.LIDsPerBlock)
	var got mad.LinearForwardingTable
	for block := uint32(0); len(table) < entries; block++ {
		if err := r.get(&node.Ports[0], block, &got); err != nil {
			d.lftSure = false
			r.fail(&node.Ports[0], err)
			return
		}
		table = append(table, got.Ports[:]...)
	}
	if len(table) == 0 || !bytes.HasPrefix(d.lft, table) || d.lftTop != top {
		d.lft = table
	}
	d.lftTop, d.lftSure = top, true
}

// readMulticast reads the multicast tables of the switches in use: block by block, up to
// their MulticastFDBTop and until a block is empty on all. It returns the blocks that are not empty.
func (r *round) readMulticast() []mcast.Block {
	var switches []*topology.Node
	blocks := 1
	for node := range r.fabric.Switches() {
		if !inUse(&node.Ports[0]) {
			continue
		}
		switches = append(switches, node)
		d := r.device(node)
		d.mft, d.mftDone = map[uint32]mad.MulticastForwardingTable{}, false
		if top := node.Switch.MulticastFDBTop; top.IsMulticast() && hasMulticastTop(node) {
			blocks = max(blocks, int(top-mad.MinMulticastLID)/mad.MLIDsPerBlock+1)
		}
	}
	var used []mcast.Block
	for block := 0; block < blocks && r.ended() == nil; block++ {
		each(r, switches, func(node *topology.Node) { r.readMulticastBlock(node, block) })
		used = r.heldMulticast()
		if slices.ContainsFunc(used, func(b mcast.Block) bool { return b.Block == block }) {
			blocks = max(blocks, block+2)
		}
	}
	return used
}

func (r *round) readMulticastBlock(node *topology.Node, block int) {
	if block*mad.MLIDsPerBlock >= int(node.Switch.MulticastFDBCap) {
		return
	}
	for position := range multicastPositions(node) {
		var got mad.MulticastForwardingTable
		modifier := mad.MulticastTableModifier(position, block)
		if err := r.get(&node.Ports[0], modifier, &got); err != nil {
			r.fail(&node.Ports[0], err)
			return
		}
		r.device(node).mft[modifier] = got
	}
}

// heldMulticast returns the known blocks that are not empty.
func (k *mirror) heldMulticast() []mcast.Block {
	var used []mcast.Block
	for node := range k.fabric.Switches() {
		held, positions := k.device(node).mft, multicastPositions(node)
		for i := range len(held) {
			b := mcast.Block{Switch: node.GUID(), Block: i / positions, Position: i % positions}
			if b.Table = held[b.Modifier()]; b.Table != (mad.MulticastForwardingTable{}) {
				used = append(used, b)
			}
		}
	}
	return used
}

// multicastPositions is the number of 16-port masks that cover a switch.
func multicastPositions(node *topology.Node) int { return int(node.Info.NumPorts)/16 + 1 }

func hasMulticastTop(node *topology.Node) bool {
	return node.Ports[0].Info.CapabilityMask.Has(mad.CapMulticastFDBTop)
}
