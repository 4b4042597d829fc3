package testfabric

import (
	"encoding/binary"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

func (r *request) switchInfo() mad.Status {
	status := mad.StatusOK
	if r.set {
		status = r.setSwitchInfo()
	}
	r.node.switchInfo.Append(r.blank())
	return status
}

func (r *request) setSwitchInfo() mad.Status {
	var want mad.SwitchInfo
	_ = want.Decode(r.payload)
	have, end := &r.node.switchInfo, r.to.end()
	if r.node.device.Forgetful || !end.info.CapabilityMask.Has(mad.CapMulticastFDBTop) {
		want.MulticastFDBTop = 0
	}
	multicastTop := int(want.MulticastFDBTop) - int(mad.MaxUnicastLID)
	switch {
	case uint16(want.LinearFDBTop) >= have.LinearFDBCap:
		return r.refuse(end, "LinearFDBTop %v is beyond the table's %d entries", want.LinearFDBTop, have.LinearFDBCap)
	case want.MulticastFDBTop != 0 && (multicastTop < 0 || multicastTop > int(have.MulticastFDBCap)):
		return r.refuse(end, "MulticastFDBTop %v is outside the table's %d entries", want.MulticastFDBTop, have.MulticastFDBCap)
	}
	have.LinearFDBTop, have.MulticastFDBTop, have.LifeTimeValue = want.LinearFDBTop, want.MulticastFDBTop, want.LifeTimeValue
	have.DefaultPort = want.DefaultPort
	have.DefaultMulticastPrimaryPort, have.DefaultMulticastNotPrimaryPort = want.DefaultMulticastPrimaryPort, want.DefaultMulticastNotPrimaryPort
	have.PortStateChange = have.PortStateChange && !want.PortStateChange
	return mad.StatusOK
}

var noRoutes = slices.Repeat([]byte{byte(mad.NoPort)}, mad.LIDsPerBlock)

// growLFT makes room for the blocks that hold the given number of LIDs.
func (n *node) growLFT(lids int) {
	if lids > len(n.lft) {
		n.lft = slices.Grow(n.lft, max(lids, int(n.switchInfo.LinearFDBTop)+mad.LIDsPerBlock)-len(n.lft))
	}
	for len(n.lft) < lids {
		n.lft = append(n.lft, noRoutes...)
	}
}

func (r *request) linearTable() mad.Status {
	n := r.node
	if uint64(r.header.Modifier)*mad.LIDsPerBlock >= uint64(n.switchInfo.LinearFDBCap) {
		return r.refuse(r.to.end(), "the block is beyond the table's %d entries", n.switchInfo.LinearFDBCap)
	}
	first := int(r.header.Modifier) * mad.LIDsPerBlock
	if r.set {
		for i, exit := range r.payload {
			if exit > n.info.NumPorts && exit != byte(mad.NoPort) {
				return r.refuse(r.to.end(), "LID %d is routed to port %d, which the switch lacks", first+i, exit)
			}
		}
		n.growLFT(first + mad.LIDsPerBlock)
		copy(n.lft[first:], r.payload)
	} else if first < len(n.lft) {
		copy(r.payload, n.lft[first:])
	} else {
		copy(r.payload, noRoutes)
	}
	if n.adaptive != nil {
		r.overlayLinear(first)
	}
	return mad.StatusOK
}

func (r *request) multicastTable() mad.Status {
	n := r.node
	position, block := int(r.header.Modifier>>28), int(r.header.Modifier&0x1ff)
	ports := len(n.ports) - position*portsPerMask
	if ports <= 0 || block*mad.MLIDsPerBlock >= int(n.switchInfo.MulticastFDBCap) {
		return r.refuse(r.to.end(), "the block is beyond the table's %d groups and %d ports", n.switchInfo.MulticastFDBCap, n.info.NumPorts)
	}
	key := mad.MulticastTableModifier(position, block)
	if !r.set {
		masks := n.mft[key]
		copy(r.payload, masks[:])
		return mad.StatusOK
	}
	for i := range mad.MLIDsPerBlock {
		if binary.BigEndian.Uint16(r.payload[2*i:])>>ports != 0 {
			return r.refuse(r.to.end(), "a group is routed to a port that the switch lacks")
		}
	}
	if n.mft == nil {
		n.mft = map[uint32][64]byte{}
	}
	n.mft[key] = [64]byte(r.payload)
	return mad.StatusOK
}
