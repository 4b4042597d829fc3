package saserver

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// maskLID is the component of the LID with which an inventory record starts. Any of a port's LIDs matches.
const maskLID = mad.NodeMaskLID

// reader serves Get and GetTable of one kind of record.
type reader struct {
	components []mad.Field
	size       int
	// own holds the components that list matches itself. The others must be equal.
	own  mad.ComponentMask
	list func(*query) mad.Status
}

func newReader[Q ~struct{ *query }](record mad.Record, own mad.ComponentMask, list func(Q) mad.Status) reader {
	return reader{record.Components(), len(record.Append(nil)), own, func(q *query) mad.Status { return list(Q{q}) }}
}

var readers = map[mad.AttributeID]reader{
	mad.AttrNodeRecord:          newReader(&mad.NodeRecord{}, maskLID|mad.NodeMaskDescription, inventoryQuery.nodes),
	mad.AttrPortInfoRecord:      newReader(&mad.PortInfoRecord{}, ownPortInfo, inventoryQuery.ports),
	mad.AttrSwitchInfoRecord:    newReader(&mad.SwitchInfoRecord{}, maskLID, inventoryQuery.switchInfos),
	mad.AttrLinkRecord:          newReader(&mad.LinkRecord{}, maskLID|mad.LinkMaskToLID, inventoryQuery.links),
	mad.AttrSMInfoRecord:        newReader(&mad.SMInfoRecord{}, maskLID|mad.SMInfoMaskKey, inventoryQuery.managers),
	mad.AttrLFTRecord:           newReader(&mad.LFTRecord{}, maskLID, inventoryQuery.unicastTables),
	mad.AttrMFTRecord:           newReader(&mad.MFTRecord{}, maskLID, inventoryQuery.multicastTables),
	mad.AttrPKeyTableRecord:     newReader(&mad.PKeyTableRecord{}, maskLID|mad.PKeyTableMaskPort, inventoryQuery.keyTables),
	mad.AttrSLToVLRecord:        newReader(&mad.SLToVLRecord{}, maskLID|mad.SLToVLMaskInPort|mad.SLToVLMaskOutPort, inventoryQuery.laneMaps),
	mad.AttrVLArbitrationRecord: newReader(&mad.VLArbitrationRecord{}, maskLID|mad.VLArbitrationMaskPort, inventoryQuery.arbitrationTables),
	mad.AttrGUIDInfoRecord:      newReader(&mad.GUIDInfoRecord{}, maskLID, inventoryQuery.guidTables),
	mad.AttrMCMemberRecord:      newReader(&mad.MCMemberRecord{}, ^mad.ComponentMask(0), groupQuery.listGroups),
	mad.AttrServiceRecord:       newReader(&mad.ServiceRecord{}, mad.ServiceMaskLease|mad.ServiceMaskKey, serviceQuery.listServices),
	mad.AttrInformInfoRecord:    newReader(&mad.InformInfoRecord{}, 0, subscriptionQuery.listSubscriptions),
}

// inventoryQuery is a request for the records that describe the devices and their tables.
type inventoryQuery struct{ *query }

func (q inventoryQuery) readRecords() mad.Status {
	r, ok := readers[q.header.AttributeID]
	switch {
	case !ok:
		return mad.StatusUnsupportedAttribute
	case len(q.data) < r.size:
		return mad.StatusInvalidRequest
	}
	q.stencil = (q.header.ComponentMask &^ r.own).Stencil(r.components)
	return r.list(q.query)
}

// decoded returns the request's record, whose length readRecords has checked.
func decoded[T any, P interface {
	*T
	mad.Attribute
}](q *query) *T {
	record := P(new(T))
	_ = record.Decode(q.data)
	return record
}

// candidates returns the end port that has the request's LID, or all if it gives none.
func (q inventoryQuery) candidates() []end {
	if q.has(maskLID) {
		return q.view.only(q.view.at(q.leadingLID()))
	}
	return q.view.ends
}

// visible yields those of the ends that the requester sees, while the answer has room.
func (q inventoryQuery) visible(ends []end) func(yield func(*end) bool) {
	return func(yield func(*end) bool) {
		for i := range ends {
			q.spend(1)
			if q.done() {
				return
			}
			if q.view.sees(q.requester, &ends[i]) && !yield(&ends[i]) {
				return
			}
		}
	}
}

// visiblePorts is visible for all the ports that the ends manage. If narrow is
// set, it leaves out a switch's ports other than number.
func (q inventoryQuery) visiblePorts(ends []end, narrow bool, number mad.PortNumber) func(yield func(*topology.Port) bool) {
	return func(yield func(*topology.Port) bool) {
		for i := range ends {
			q.spend(1)
			if q.done() {
				return
			}
			node, own := ends[i].port.Node, int(ends[i].port.Number)
			ports := node.Ports[own : own+1]
			if node.IsSwitch() {
				ports = node.Ports
			}
			for j := range ports {
				port := &ports[j]
				wanted := !narrow || !node.IsSwitch() || port.Number == number
				if wanted && !q.done() && q.view.seesPort(q.requester, port) && !yield(port) {
					return
				}
			}
		}
	}
}

func (q inventoryQuery) nodes() mad.Status {
	want, ends := decoded[mad.NodeRecord](q.query), q.candidates()
	if !q.has(maskLID) && q.has(mad.NodeMaskPortGUID) {
		ends = q.view.only(q.view.byGUID[want.Info.PortGUID])
	}
	var record mad.NodeRecord
	description := want.Description.String()
	for e := range q.visible(ends) {
		node := e.port.Node
		if !q.has(mad.NodeMaskDescription) || node.Description == description {
			record = mad.NodeRecord{LID: e.lid, Info: node.Info, Description: mad.NewNodeDescription(node.Description)}
			record.Info.PortGUID, record.Info.LocalPort = e.guid, e.port.Number
			q.add(&record)
		}
	}
	return mad.StatusOK
}

// wellKnownKey is OpenSM's default SA_Key. Anyone can send it, so it reveals no M_Key.
const wellKnownKey mad.Key = 1

const ownPortInfo = maskLID | mad.PortInfoMaskOptions | mad.PortInfoMaskCapabilityMask | mad.PortInfoMaskCapabilityMask2

func (q inventoryQuery) ports() mad.Status {
	want := decoded[mad.PortInfoRecord](q.query)
	if !q.has(mad.PortInfoMaskOptions) {
		want.Options = 0
	}
	var record mad.PortInfoRecord
	for port := range q.visiblePorts(q.candidates(), q.has(mad.PortInfoMaskPort), want.Port) {
		if !q.matchesCapabilities(&want.Info, &port.Info) {
			continue
		}
		record = mad.PortInfoRecord{EndPortLID: port.LID(), Port: port.Number, Options: want.Options, Info: port.Info}
		info := &record.Info
		// Hidden before it is matched, or a requester could guess at it.
		if !q.trusted || q.header.Key == wellKnownKey {
			info.MKey = 0
		}
		// A requester that does not know extended speeds is shown the fastest that it does know.
		extended := port.EndPort().Info.CapabilityMask.Has(mad.CapExtendedSpeeds) && info.LinkSpeedExtActive != 0
		if extended && want.Options&mad.PortInfoExtendedSpeeds == 0 {
			info.LinkSpeedSupported |= uint8(mad.QDR)
			info.LinkSpeedEnabled |= uint8(mad.QDR)
			info.LinkSpeedActive = uint8(mad.QDR)
		}
		q.add(&record)
	}
	return mad.StatusOK
}

func (q inventoryQuery) matchesCapabilities(want, have *mad.PortInfo) bool {
	mask, mask2 := have.CapabilityMask, have.CapabilityMask2
	if q.header.Modifier&mad.PortInfoMatchCapabilities != 0 {
		mask &= want.CapabilityMask
	}
	if q.header.Modifier&(mad.PortInfoMatchCapabilities|mad.PortInfoMatchCapabilities2) != 0 {
		mask2 &= want.CapabilityMask2
	}
	return (!q.has(mad.PortInfoMaskCapabilityMask) || mask == want.CapabilityMask) &&
		(!q.has(mad.PortInfoMaskCapabilityMask2) || mask2 == want.CapabilityMask2)
}

func (q inventoryQuery) switchInfos() mad.Status {
	for e := range q.visible(q.candidates()) {
		if e.port.Node.IsSwitch() {
			q.add(&mad.SwitchInfoRecord{LID: e.lid, Info: e.port.Node.Switch})
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) links() mad.Status {
	want := decoded[mad.LinkRecord](q.query)
	to, ends := q.view.at(want.ToLID), q.candidates()
	backwards := q.has(mad.LinkMaskToLID) && !q.has(maskLID)
	if backwards {
		ends = q.view.only(to)
	}
	var record mad.LinkRecord
	for port := range q.visiblePorts(ends, false, 0) {
		peer := port.Peer
		if peer == nil || !q.view.seesPort(q.requester, peer) {
			continue
		}
		if backwards {
			port, peer = peer, port
		}
		if !q.has(mad.LinkMaskToLID) || to != nil && peer.EndPort() == to.port {
			record = mad.LinkRecord{FromLID: port.LID(), FromPort: port.Number, ToPort: peer.Number, ToLID: peer.LID()}
			q.add(&record)
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) managers() mad.Status {
	if q.view.Managers == nil {
		return mad.StatusOK
	}
	for _, record := range q.view.Managers() {
		e := q.view.byGUID[record.Info.GUID]
		if q.view.sees(q.requester, e) && (!q.has(maskLID) || q.view.at(q.leadingLID()) == e) {
			record.LID, record.Info.Key = e.lid, 0
			q.add(&record)
		}
	}
	return mad.StatusOK
}
