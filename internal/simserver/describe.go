package simserver

import (
	"encoding/binary"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// describe answers the control requests from which clients build their view of the
// local adapter. It refuses the three that neither the C shim nor package ibsim sends.
func describe(fabric *testfabric.Fabric, port *topology.Port, message *simwire.Control) bool {
	op, asked := message.Op, mad.PortNumber(message.Data[0])
	clear(message.Data[:])
	reply := message.Data[:0]
	switch op {
	case simwire.GetVendor:
		const firmwareVersion = 1
		node := fabric.NodeInfo(port)
		for _, word := range [...]uint32{node.VendorID, uint32(node.DeviceID), node.Revision, 0} {
			reply = binary.NativeEndian.AppendUint32(reply, word)
		}
		binary.NativeEndian.AppendUint64(reply, firmwareVersion)
	case simwire.GetNodeInfo:
		// The shim takes a port's GUID to be the node's plus its number. On real adapters it
		// often is not, and OpenSM needs the right one.
		node := fabric.NodeInfo(port)
		node.NodeGUID = node.PortGUID - mad.GUID(port.Number)
		node.Append(reply)
	case simwire.GetPortInfo:
		if asked != 0 && asked != port.Number {
			return false
		}
		info := fabric.PortInfo(port)
		info.LocalPort, info.MKey = port.Number, 0
		info.Append(reply)
	case simwire.GetPKeys:
		var table mad.PKeyTable
		copy(table.Keys[:], fabric.PKeys(port))
		table.Append(reply)
	default:
		return false
	}
	return true
}
