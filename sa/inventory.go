package sa

import (
	"context"
	"fmt"

	"github.com/ibkit/ibkit/mad"
)

// ClassPortInfo describes the SA. See [mad.ClassPortInfo.SACapabilities].
func (c *Client) ClassPortInfo(ctx context.Context) (mad.ClassPortInfo, error) {
	return Get(ctx, c, mad.ClassPortInfo{}, 0)
}

// NodeQuery selects nodes.
type NodeQuery struct {
	LID                                 mad.LID
	Type                                mad.NodeType
	NodeGUID, PortGUID, SystemImageGUID mad.GUID
	// Description must match in full.
	Description string
}

// Nodes returns a record for each switch and each adapter port that matches q.
func (c *Client) Nodes(ctx context.Context, q NodeQuery) ([]mad.NodeRecord, error) {
	var r mad.NodeRecord
	if err := checkText(mad.MethodGetTable, &r, q.Description); err != nil {
		return nil, err
	}
	mask := put(&r.LID, q.LID, mad.NodeMaskLID) |
		put(&r.Info.NodeType, q.Type, mad.NodeMaskNodeType) |
		put(&r.Info.NodeGUID, q.NodeGUID, mad.NodeMaskNodeGUID) |
		put(&r.Info.PortGUID, q.PortGUID, mad.NodeMaskPortGUID) |
		put(&r.Info.SystemImageGUID, q.SystemImageGUID, mad.NodeMaskSystemImageGUID) |
		put(&r.Description, mad.NewNodeDescription(q.Description), mad.NodeMaskDescription)
	return Table(ctx, c, r, mask)
}

// checkText refuses a name that would be cut, and so stand for another.
func checkText(method mad.Method, record mad.Attribute, text string) error {
	if limit := len(mad.ServiceName{}); len(text) > limit {
		return Request{Method: method, Attribute: record}.failed(0, fmt.Errorf("the name %q is longer than %d bytes", text, limit))
	}
	return nil
}

// PortQuery selects ports.
type PortQuery struct {
	// LID is the port's, or that of its switch.
	LID  mad.LID
	Port *mad.PortNumber
	// Capabilities selects the ports that have all of these, such as [mad.CapIsSM].
	Capabilities mad.Capabilities
}

// Ports returns the ports that match q.
func (c *Client) Ports(ctx context.Context, q PortQuery) ([]mad.PortInfoRecord, error) {
	var r mad.PortInfoRecord
	mask := put(&r.EndPortLID, q.LID, mad.PortInfoMaskEndPortLID) |
		putOptional(&r.Port, q.Port, mad.PortInfoMaskPort) |
		put(&r.Options, mad.PortInfoExtendedSpeeds, mad.PortInfoMaskOptions) |
		put(&r.Info.CapabilityMask, q.Capabilities, mad.PortInfoMaskCapabilityMask)
	var modifier uint32
	if q.Capabilities != 0 {
		modifier = mad.PortInfoMatchCapabilities
	}
	return table(ctx, c, r, mask, modifier)
}

// SwitchQuery selects switches.
type SwitchQuery struct {
	LID mad.LID
}

// Switches returns the switches that match q.
func (c *Client) Switches(ctx context.Context, q SwitchQuery) ([]mad.SwitchInfoRecord, error) {
	var r mad.SwitchInfoRecord
	mask := put(&r.LID, q.LID, mad.SwitchInfoMaskLID)
	return Table(ctx, c, r, mask)
}

// LinkQuery selects links. Each cable is two links, one for each direction.
type LinkQuery struct {
	FromLID, ToLID   mad.LID
	FromPort, ToPort *mad.PortNumber
}

// Links returns the links that match q.
func (c *Client) Links(ctx context.Context, q LinkQuery) ([]mad.LinkRecord, error) {
	var r mad.LinkRecord
	mask := put(&r.FromLID, q.FromLID, mad.LinkMaskFromLID) |
		put(&r.ToLID, q.ToLID, mad.LinkMaskToLID) |
		putOptional(&r.FromPort, q.FromPort, mad.LinkMaskFromPort) |
		putOptional(&r.ToPort, q.ToPort, mad.LinkMaskToPort)
	return Table(ctx, c, r, mask)
}

// ManagerQuery selects subnet managers.
type ManagerQuery struct {
	LID   mad.LID
	GUID  mad.GUID
	State *mad.SMState
}

// Managers returns the subnet managers that the master knows and that match q.
func (c *Client) Managers(ctx context.Context, q ManagerQuery) ([]mad.SMInfoRecord, error) {
	var r mad.SMInfoRecord
	mask := put(&r.LID, q.LID, mad.SMInfoMaskLID) |
		put(&r.Info.GUID, q.GUID, mad.SMInfoMaskGUID) |
		putOptional(&r.Info.State, q.State, mad.SMInfoMaskState)
	return Table(ctx, c, r, mask)
}
