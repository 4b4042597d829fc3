package lanes

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// cache shares the tables among the ports that are alike.
type cache struct {
	settings *qos.Settings
	byShape  map[portShape]*qos.Tables
	drops    bool // some table maps a service level to lane 15
}

type portShape struct {
	node         mad.NodeType
	port0        bool
	high, low    uint8
	lanes, most  mad.VLCount
	capabilities mad.Capabilities
}

func (c *cache) tables(settings *qos.Settings, port *topology.Port, lanes mad.VLCount) *qos.Tables {
	if c.settings != settings {
		*c = cache{settings: settings, byShape: map[portShape]*qos.Tables{}}
	}
	info := &port.Info
	shape := portShape{
		port.Node.Info.NodeType, port.Number == 0, info.VLArbitrationHighCap, info.VLArbitrationLowCap,
		lanes, info.VLCap, port.EndPort().Info.CapabilityMask & mad.CapSLMapping,
	}
	tables := c.byShape[shape]
	if tables == nil {
		tables = new(settings.Tables(port, lanes))
		c.byShape[shape] = tables
		for _, lane := range tables.SLToVL.VLs {
			c.drops = c.drops || tables.HasSLToVL && lane == 15
		}
	}
	return tables
}

// mapModifier returns the modifier of the nth SMP for the SL-to-VL maps that lead out by port, or false after the last.
// One way in stands for all when a switch is read, and so it is written last.
func mapModifier(port *topology.Port, n int, writing, optimized bool) (uint32, bool) {
	if !port.Node.IsSwitch() {
		return 0, n == 0
	}
	inputs := len(port.Node.Ports)
	sample := mad.PortNumber(inputs - 1)
	if sample == port.Number {
		sample--
	}
	switch {
	case optimized:
		return mad.SLToVLAllInputs | mad.SLToVLModifier(0, port.Number), n < inputs
	case !writing:
		return mad.SLToVLModifier(sample, port.Number), n == 0
	}
	return mad.SLToVLModifier(mad.PortNumber((int(sample)+1+n)%inputs), port.Number), n < inputs
}
