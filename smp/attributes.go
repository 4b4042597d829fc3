package smp

import (
	"context"

	"github.com/ibkit/ibkit/mad"
)

// The methods below ignore Decode's error, since each of their attributes fits in a
// payload. After a failure the payload is zero, and so is their result.

func (c *Client) get(ctx context.Context, route Route, attribute mad.AttributeID, modifier uint32) (payload, error) {
	return c.do(ctx, operation{mad.MethodGet, attribute, modifier, route}, nil)
}

func (c *Client) set(ctx context.Context, route Route, attribute mad.AttributeID, modifier uint32, data []byte) (payload, error) {
	return c.do(ctx, operation{mad.MethodSet, attribute, modifier, route}, data)
}

// NodeInfo identifies the node at the end of route.
func (c *Client) NodeInfo(ctx context.Context, route Route) (mad.NodeInfo, error) {
	var info mad.NodeInfo
	data, err := c.get(ctx, route, mad.AttrNodeInfo, 0)
	_ = info.Decode(data[:])
	return info, err
}

// NodeDescription returns a node's name. Its owner chooses it: escape it before showing it.
func (c *Client) NodeDescription(ctx context.Context, route Route) (string, error) {
	var description mad.NodeDescription
	data, err := c.get(ctx, route, mad.AttrNodeDescription, 0)
	_ = description.Decode(data[:])
	return description.String(), err
}

// SwitchInfo reads a switch's capacities and settings.
func (c *Client) SwitchInfo(ctx context.Context, route Route) (mad.SwitchInfo, error) {
	var info mad.SwitchInfo
	data, err := c.get(ctx, route, mad.AttrSwitchInfo, 0)
	_ = info.Decode(data[:])
	return info, err
}

// SetSwitchInfo writes a switch's settings and returns what it then holds.
// PortStateChange is cleared if info has it set.
func (c *Client) SetSwitchInfo(ctx context.Context, route Route, info mad.SwitchInfo) (mad.SwitchInfo, error) {
	data, err := c.set(ctx, route, mad.AttrSwitchInfo, 0, info.Append(new(payload)[:0]))
	_ = info.Decode(data[:])
	return info, err
}

// PortInfo reads one port of the node at the end of route. On an adapter, port 0
// means the port that the route reaches.
//
// Some devices show extended speeds only to a sender that declares them in the modifier, and older
// ones refuse that. So a port that shows none is asked again, if its capabilities allow it. For
// a switch these take a Get of port 0, which [Client.PortInfoWith] spares.
func (c *Client) PortInfo(ctx context.Context, route Route, port mad.PortNumber) (mad.PortInfo, error) {
	info, err := c.portInfo(ctx, route, uint32(port))
	showsSpeeds := info.LinkSpeedExtActive != 0 || info.State == mad.PortDown && info.LinkSpeedExtSupported != 0
	if err != nil || showsSpeeds {
		return info, err
	}
	owner := info
	if port != 0 && info.CapabilityMask == 0 {
		owner, err = c.portInfo(ctx, route, 0)
	}
	if owner.CapabilityMask.Has(mad.CapExtendedSpeeds) {
		owner, err = c.portInfo(ctx, route, uint32(port)|mad.ExtendedSpeedsModifier)
		if err == nil {
			return owner, nil
		}
	}
	if err != nil && !isRefusal(err) {
		return mad.PortInfo{}, err
	}
	return info, nil
}

// PortInfoWith is like [Client.PortInfo], for a caller that knows the capabilities of the port, or
// of port 0 if the node is a switch. It takes one Get, or two if the device
// refuses the modifier for extended speeds although it claims them.
func (c *Client) PortInfoWith(ctx context.Context, route Route, port mad.PortNumber, known mad.Capabilities) (mad.PortInfo, error) {
	if known.Has(mad.CapExtendedSpeeds) {
		info, err := c.portInfo(ctx, route, uint32(port)|mad.ExtendedSpeedsModifier)
		if !isRefusal(err) {
			return info, err
		}
	}
	return c.portInfo(ctx, route, uint32(port))
}

func (c *Client) portInfo(ctx context.Context, route Route, modifier uint32) (mad.PortInfo, error) {
	var info mad.PortInfo
	data, err := c.get(ctx, route, mad.AttrPortInfo, modifier)
	_ = info.Decode(data[:])
	return info, err
}

// SetPortInfo writes a port and returns what it then holds. Build info from a fresh
// Get with [mad.PortInfo.Unchanged]. An extended speed that info enables is declared in the modifier.
func (c *Client) SetPortInfo(ctx context.Context, route Route, port mad.PortNumber, info mad.PortInfo) (mad.PortInfo, error) {
	modifier := uint32(port)
	if info.LinkSpeedExtEnabled != 0 {
		modifier |= mad.ExtendedSpeedsModifier
	}
	data, err := c.set(ctx, route, mad.AttrPortInfo, modifier, info.Append(new(payload)[:0]))
	_ = info.Decode(data[:])
	return info, err
}

// SMInfo asks the subnet manager on a port about itself.
func (c *Client) SMInfo(ctx context.Context, route Route) (mad.SMInfo, error) {
	var info mad.SMInfo
	data, err := c.get(ctx, route, mad.AttrSMInfo, 0)
	_ = info.Decode(data[:])
	return info, err
}

// SetSMInfo sends a command to the subnet manager on a port. The sender describes
// itself in self, and the answer describes the receiver.
func (c *Client) SetSMInfo(ctx context.Context, route Route, control mad.SMControl, self mad.SMInfo) (mad.SMInfo, error) {
	var info mad.SMInfo
	data, err := c.set(ctx, route, mad.AttrSMInfo, uint32(control), self.Append(new(payload)[:0]))
	_ = info.Decode(data[:])
	return info, err
}

// PKeys reads the first count entries of a port's P_Key table, empty ones included. The
// table's size is NodeInfo's PartitionCap, or SwitchInfo's PartitionEnforcementCap for a
// switch's outer ports. Only switches look at port.
func (c *Client) PKeys(ctx context.Context, route Route, port mad.PortNumber, count int) ([]mad.PKey, error) {
	return gather(count, func(block int) ([]mad.PKey, error) {
		var table mad.PKeyTable
		data, err := c.get(ctx, route, mad.AttrPKeyTable, mad.PKeyTableModifier(port, block))
		_ = table.Decode(data[:])
		return table.Keys[:], err
	})
}

// GUIDs reads the first count entries of an end port's GUID table, whose size is PortInfo's GUIDCap.
func (c *Client) GUIDs(ctx context.Context, route Route, count int) ([]mad.GUID, error) {
	return gather(count, func(block int) ([]mad.GUID, error) {
		var table mad.GUIDInfo
		data, err := c.get(ctx, route, mad.AttrGUIDInfo, uint32(block))
		_ = table.Decode(data[:])
		return table.GUIDs[:], err
	})
}

// VLArbitration reads count entries of a port's arbitration table, starting with the block
// [mad.VLArbitrationLow] or [mad.VLArbitrationHigh]. PortInfo has the tables' sizes, of which 64 entries count.
func (c *Client) VLArbitration(ctx context.Context, route Route, port mad.PortNumber, first mad.VLArbitrationBlock, count int) ([]mad.VLWeight, error) {
	return gather(min(count, 2*mad.VLArbitrationPerBlock), func(block int) ([]mad.VLWeight, error) {
		var table mad.VLArbitrationTable
		data, err := c.get(ctx, route, mad.AttrVLArbitrationTable, mad.VLArbitrationModifier(port, first+mad.VLArbitrationBlock(block)))
		_ = table.Decode(data[:])
		return table.Entries[:], err
	})
}

// gather joins the blocks of a table until it has count entries.
func gather[T any](count int, read func(block int) ([]T, error)) ([]T, error) {
	var all []T
	for block := 0; len(all) < count; block++ {
		entries, err := read(block)
		if err != nil {
			return nil, err
		}
		all = append(all, entries[:min(len(entries), count-len(all))]...)
	}
	return all, nil
}
