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

func newReader(record mad.Record, own mad.ComponentMask, list func(*query) mad.Status) reader {
	return reader{record.Components(), len(record.Append(nil)), own, list}
}

var readers = map[mad.AttributeID]reader{
	mad.AttrNodeRecord:          newReader(&mad.NodeRecord{}, maskLID|mad.NodeMaskDescription, (*query).nodes),
	mad.AttrPortInfoRecord:      newReader(&mad.PortInfoRecord{}, ownPortInfo, (*query).ports),
	mad.AttrSwitchInfoRecord:    newReader(&mad.SwitchInfoRecord{}, maskLID, (*query).switchInfos),
	mad.AttrLinkRecord:          newReader(&mad.LinkRecord{}, maskLID|mad.LinkMaskToLID, (*query).links),
	mad.AttrSMInfoRecord:        newReader(&mad.SMInfoRecord{}, maskLID|mad.SMInfoMaskKey, (*query).managers),
	mad.AttrLFTRecord:           newReader(&mad.LFTRecord{}, maskLID, (*query).unicastTables),
	mad.AttrMFTRecord:           newReader(&mad.MFTRecord{}, maskLID, (*query).multicastTables),
	mad.AttrPKeyTableRecord:     newReader(&mad.PKeyTableRecord{}, maskLID|mad.PKeyTableMaskPort, (*query).keyTables),
	mad.AttrSLToVLRecord:        newReader(&mad.SLToVLRecord{}, maskLID|mad.SLToVLMaskInPort|mad.SLToVLMaskOutPort, (*query).laneMaps),
	mad.AttrVLArbitrationRecord: newReader(&mad.VLArbitrationRecord{}, maskLID|mad.VLArbitrationMaskPort, (*query).arbitrationTables),
	mad.AttrGUIDInfoRecord:      newReader(&mad.GUIDInfoRecord{}, maskLID, (*query).guidTables),
	mad.AttrMCMemberRecord:      newReader(&mad.MCMemberRecord{}, ^mad.ComponentMask(0), (*query).listGroups),
	mad.AttrServiceRecord:       newReader(&mad.ServiceRecord{}, mad.ServiceMaskLease|mad.ServiceMaskKey, (*query).listServices),
	mad.AttrInformInfoRecord:    newReader(&mad.InformInfoRecord{}, 0, (*query).listSubscriptions),
}

func (q *query) readRecords() mad.Status {
	r, ok := readers[q.header.AttributeID]
	switch {
	case !ok:
		return mad.StatusUnsupportedAttribute
	case len(q.data) < r.size:
		return mad.StatusInvalidRequest
	}
	q.stencil = (q.header.ComponentMask &^ r.own).Stencil(r.components)
	return r.list(q)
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

func (q *query) classPortInfo() mad.Status {
	if q.header.Method != mad.MethodGet {
		return mad.StatusInvalidRequest
	}
	const aboutFourSeconds = 20 // the longest answers take a part of that
	info := mad.ClassPortInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: mad.ClassSA.Version(), RespTimeValue: aboutFourSeconds,
		RedirectQP: mad.QP1, RedirectQKey: mad.GSIQKey, TrapQKey: mad.GSIQKey,
	}
	capabilities := mad.SACapMulticast | mad.SACapMultiPath | mad.SACapCapabilityMaskMatch | mad.SACapMulticastFDBTop |
		mad.SACapAliasGUIDs | mad.SACapFullPortInfoRecord | mad.SACapExtendedSpeeds | mad.SACapMulticastServices |
		mad.SACapCapabilityMask2Match | mad.SACapSendOnlyFullMember | mad.SACapWidth2x | mad.SACapHDR | mad.SACapNDR
	if q.view.hasQoS() {
		capabilities |= mad.SACapQoS
	}
	info.SetSACapabilities(capabilities)
	q.add(&info)
	return mad.StatusOK
}

// only returns e alone, or nothing if it is nil. Virtual ports are in no inventory.
func (v *view) only(e *end) []end {
	if e == nil || e.isVirtual() {
		return nil
	}
	return v.ends[e.index : e.index+1]
}

// candidates returns the end port that has the request's LID, or all if it gives none.
func (q *query) candidates() []end {
	if q.has(maskLID) {
		return q.view.only(q.view.at(q.leadingLID()))
	}
	return q.view.ends
}

// visible yields those of the ends that the requester sees, while the answer has room.
func (q *query) visible(ends []end) func(yield func(*end) bool) {
	return func(yield func(*end) bool) {
		for i := 0; i < len(ends) && q.spend(1); i++ {
			if q.view.sees(q.requester, &ends[i]) && !yield(&ends[i]) {
				return
			}
		}
	}
}

// visiblePorts is visible for all the ports that the ends manage. If narrow is
// set, it leaves out a switch's ports other than number.
func (q *query) visiblePorts(ends []end, narrow bool, number mad.PortNumber) func(yield func(*topology.Port) bool) {
	return func(yield func(*topology.Port) bool) {
		for i := 0; i < len(ends) && q.spend(1); i++ {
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

func (q *query) nodes() mad.Status {
	want, ends := decoded[mad.NodeRecord](q), q.candidates()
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

func (q *query) ports() mad.Status {
	want := decoded[mad.PortInfoRecord](q)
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

func (q *query) matchesCapabilities(want, have *mad.PortInfo) bool {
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

func (q *query) switchInfos() mad.Status {
	for e := range q.visible(q.candidates()) {
		if e.port.Node.IsSwitch() {
			q.add(&mad.SwitchInfoRecord{LID: e.lid, Info: e.port.Node.Switch})
		}
	}
	return mad.StatusOK
}

func (q *query) links() mad.Status {
	want := decoded[mad.LinkRecord](q)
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

func (q *query) managers() mad.Status {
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
