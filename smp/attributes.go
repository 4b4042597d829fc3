package smp

import (
	"context"

	"github.com/ibkit/ibkit/mad"
)

// attribute is a pointer to the attribute type T.
type attribute[T any] interface {
	*T
	mad.Attribute
}

func get[T any, P attribute[T]](ctx context.Context, c *Client, route Route, modifier uint32) (T, error) {
	var value T
	err := c.Get(ctx, route, modifier, P(&value))
	return value, err
}

func set[T any, P attribute[T]](ctx context.Context, c *Client, route Route, modifier uint32, value T) (T, error) {
	if err := c.Set(ctx, route, modifier, P(&value)); err != nil {
		return *new(T), err
	}
	return value, nil
}

// NodeInfo identifies the node at the end of route.
func (c *Client) NodeInfo(ctx context.Context, route Route) (mad.NodeInfo, error) {
	return get[mad.NodeInfo](ctx, c, route, 0)
}

// NodeDescription returns a node's name. Its owner chooses it: escape it before showing it.
func (c *Client) NodeDescription(ctx context.Context, route Route) (string, error) {
	description, err := get[mad.NodeDescription](ctx, c, route, 0)
	return description.String(), err
}

// SwitchInfo reads a switch's capacities and settings.
func (c *Client) SwitchInfo(ctx context.Context, route Route) (mad.SwitchInfo, error) {
	return get[mad.SwitchInfo](ctx, c, route, 0)
}

// SetSwitchInfo writes a switch's settings and returns what it then holds.
// PortStateChange is cleared if info has it set.
func (c *Client) SetSwitchInfo(ctx context.Context, route Route, info mad.SwitchInfo) (mad.SwitchInfo, error) {
	return set(ctx, c, route, 0, info)
}

// PortInfo reads one port of the node at the end of route. On an adapter, port 0
// means the port that the route reaches.
func (c *Client) PortInfo(ctx context.Context, route Route, port mad.PortNumber) (mad.PortInfo, error) {
	return get[mad.PortInfo](ctx, c, route, uint32(port))
}

// SetPortInfo writes a port and returns what it then holds. Build info from a fresh
// Get with [mad.PortInfo.Unchanged]. An extended speed that info enables is declared in the modifier.
func (c *Client) SetPortInfo(ctx context.Context, route Route, port mad.PortNumber, info mad.PortInfo) (mad.PortInfo, error) {
	modifier := uint32(port)
	if info.LinkSpeedExtEnabled != 0 {
		modifier |= mad.ExtendedSpeedsModifier
	}
	return set(ctx, c, route, modifier, info)
}

// SMInfo asks the subnet manager on a port about itself.
func (c *Client) SMInfo(ctx context.Context, route Route) (mad.SMInfo, error) {
	return get[mad.SMInfo](ctx, c, route, 0)
}

// SetSMInfo sends a command to the subnet manager on a port. The sender describes
// itself in self, and the answer describes the receiver.
func (c *Client) SetSMInfo(ctx context.Context, route Route, control mad.SMControl, self mad.SMInfo) (mad.SMInfo, error) {
	return set(ctx, c, route, uint32(control), self)
}

// PKeys reads the first count entries of a port's P_Key table, empty ones included. The
// table's size is NodeInfo's PartitionCap, or SwitchInfo's PartitionEnforcementCap for a
// switch's outer ports. Only switches look at port.
func (c *Client) PKeys(ctx context.Context, route Route, port mad.PortNumber, count int) ([]mad.PKey, error) {
	return gather(count, func(block int) ([]mad.PKey, error) {
		table, err := get[mad.PKeyTable](ctx, c, route, mad.PKeyTableModifier(port, block))
		return table.Keys[:], err
	})
}

// GUIDs reads the first count entries of an end port's GUID table, whose size is PortInfo's GUIDCap.
func (c *Client) GUIDs(ctx context.Context, route Route, count int) ([]mad.GUID, error) {
	return gather(count, func(block int) ([]mad.GUID, error) {
		table, err := get[mad.GUIDInfo](ctx, c, route, uint32(block))
		return table.GUIDs[:], err
	})
}

// VLArbitration reads count entries of a port's arbitration table, starting with the block
// [mad.VLArbitrationLow] or [mad.VLArbitrationHigh]. PortInfo has the tables' sizes, of which 64 entries count.
func (c *Client) VLArbitration(ctx context.Context, route Route, port mad.PortNumber, first mad.VLArbitrationBlock, count int) ([]mad.VLWeight, error) {
	return gather(min(count, 2*mad.VLArbitrationPerBlock), func(block int) ([]mad.VLWeight, error) {
		table, err := get[mad.VLArbitrationTable](ctx, c, route, mad.VLArbitrationModifier(port, first+mad.VLArbitrationBlock(block)))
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
