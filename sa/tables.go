package sa

import (
	"context"

	"github.com/ibkit/ibkit/mad"
)

// ForwardingQuery selects blocks of switches' unicast routes.
type ForwardingQuery struct {
	LID   mad.LID
	Block *uint16
}

// LinearForwarding returns the blocks of linear forwarding tables that match q.
func (c *Client) LinearForwarding(ctx context.Context, q ForwardingQuery) ([]mad.LFTRecord, error) {
	var r mad.LFTRecord
	mask := put(&r.LID, q.LID, mad.LFTMaskLID) | putOptional(&r.Block, q.Block, mad.LFTMaskBlock)
	return Table(ctx, c, r, mask)
}

// MulticastForwardingQuery selects blocks of switches' multicast routes.
type MulticastForwardingQuery struct {
	LID      mad.LID
	Position *uint8
	Block    *uint16
}

// MulticastForwarding returns the blocks of multicast forwarding tables that match q.
func (c *Client) MulticastForwarding(ctx context.Context, q MulticastForwardingQuery) ([]mad.MFTRecord, error) {
	var r mad.MFTRecord
	mask := put(&r.LID, q.LID, mad.MFTMaskLID) |
		putOptional(&r.Position, q.Position, mad.MFTMaskPosition) |
		putOptional(&r.Block, q.Block, mad.MFTMaskBlock)
	return Table(ctx, c, r, mask)
}

// PKeyQuery selects blocks of ports' partition keys.
type PKeyQuery struct {
	LID   mad.LID
	Port  *mad.PortNumber
	Block *uint16
}

// PKeyTables returns the blocks of P_Key tables that match q. It needs [Options.Key].
func (c *Client) PKeyTables(ctx context.Context, q PKeyQuery) ([]mad.PKeyTableRecord, error) {
	var r mad.PKeyTableRecord
	mask := put(&r.LID, q.LID, mad.PKeyTableMaskLID) |
		putOptional(&r.Port, q.Port, mad.PKeyTableMaskPort) |
		putOptional(&r.Block, q.Block, mad.PKeyTableMaskBlock)
	return Table(ctx, c, r, mask)
}

// SLToVLQuery selects lane maps.
type SLToVLQuery struct {
	LID             mad.LID
	InPort, OutPort *mad.PortNumber
}

// SLToVLTables returns the lane maps that match q.
func (c *Client) SLToVLTables(ctx context.Context, q SLToVLQuery) ([]mad.SLToVLRecord, error) {
	var r mad.SLToVLRecord
	mask := put(&r.LID, q.LID, mad.SLToVLMaskLID) |
		putOptional(&r.InPort, q.InPort, mad.SLToVLMaskInPort) |
		putOptional(&r.OutPort, q.OutPort, mad.SLToVLMaskOutPort)
	return Table(ctx, c, r, mask)
}

// VLArbitrationQuery selects blocks of ports' arbitration weights.
type VLArbitrationQuery struct {
	LID   mad.LID
	Port  *mad.PortNumber
	Block mad.VLArbitrationBlock
}

// VLArbitrationTables returns the blocks of arbitration tables that match q.
func (c *Client) VLArbitrationTables(ctx context.Context, q VLArbitrationQuery) ([]mad.VLArbitrationRecord, error) {
	var r mad.VLArbitrationRecord
	mask := put(&r.LID, q.LID, mad.VLArbitrationMaskLID) |
		putOptional(&r.Port, q.Port, mad.VLArbitrationMaskPort) |
		put(&r.Block, q.Block, mad.VLArbitrationMaskBlock)
	return Table(ctx, c, r, mask)
}
