package saserver

import (
	"encoding/binary"
	"math"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

const (
	// quickSteps is how many candidates a request may look at while others wait behind it. That
	// takes about as long as receiving it, so no kind of request can be sent faster than it is disposed of.
	quickSteps = 32
	// pathSize is the length of a path record, and the share of Limits.AnswerBytes that one step uses up.
	pathSize = 64
	// statusDeferred ends a search that is too long for a quick answer. It is never sent.
	statusDeferred mad.Status = 0xffff
	// statusDropped is the outcome of a request that gets no reply.
	statusDropped mad.Status = 0xfffe
)

// answerMode says how a request is to be answered.
type answerMode struct {
	// quick gives up on a long search, and cut sends no more than one MAD.
	quick, cut bool
}

// query is one request and the answer being built.
type query struct {
	*Server
	answerMode
	view   *view
	header mad.SAHeader
	// data is the record that the request brings.
	data      []byte
	from      umad.Address
	requester *end
	trusted   bool

	// stencil selects the fields in which add compares a record with data.
	stencil mad.Stencil
	// The answer begins at start in out. It has count records, of stride bytes each.
	out           []byte
	start         int
	count, stride int
	// steps is how many the search has left, and failure says why it has ended early.
	steps   int
	failure mad.Status
}

// replyHeader turns the header of a request into that of a reply of one MAD.
func replyHeader(header mad.SAHeader, status mad.Status) mad.SAHeader {
	header.Header, header.RMPP, header.Key, header.AttributeOffset = header.Reply(status), mad.RMPPHeader{}, 0, 0
	if header.AttributeID == mad.AttrMultiPathRecord {
		header.AttributeID = mad.AttrPathRecord
	}
	return header
}

// padTo adds zeros, at most a MAD of them, until b has the given length.
func padTo(b []byte, length int) []byte {
	var zeros [mad.Size]byte
	return append(b, zeros[:length-len(b)]...)
}

func (q *query) finish() []byte {
	header := replyHeader(q.header, mad.StatusOK)
	header.AttributeOffset = uint16(q.stride / 8)
	size := len(q.out) - q.start
	if q.wantsTable() {
		header.RMPP = mad.RMPPHeader{Version: 1, Type: mad.RMPPData, Active: true}
		if q.cut {
			q.out = q.out[:q.start+min(size, mad.Size)]
		}
	} else {
		q.out = padTo(q.out, q.start+mad.Size)
	}
	header.Append(q.out[:q.start])
	return q.out
}

func (q *query) wantsTable() bool {
	return q.header.Method == mad.MethodGetTable || q.header.Method == mad.MethodGetMulti
}

func (q *query) has(components mad.ComponentMask) bool { return q.header.ComponentMask.Has(components) }

// claimsTrust takes the well-known key for none where it is worth nothing, so that tools which always send it still get answers.
func (q *query) claimsTrust() bool {
	worthless := q.header.Key == wellKnownKey && q.view != nil && q.view.Separated
	return q.header.Key != 0 && !worthless
}

// mayActForOthers reports whether the requester may register something for another port that it sees.
func (q *query) mayActForOthers() bool { return q.trusted || !q.view.Separated }

func (q *query) serve() mad.Status {
	q.trusted = q.claimsTrust()
	switch {
	case q.trusted && q.header.Key != q.config.CurrentKey():
		return statusDropped
	case q.header.BaseVersion != mad.BaseVersion || q.header.ClassVersion != mad.ClassSA.Version():
		return mad.StatusBadVersion
	case q.header.AttributeID == mad.AttrServiceRecord && serviceQuery{q}.asksIdentity():
		q.add(new(q.config.Identity()))
		return mad.StatusOK
	case q.view == nil:
		return statusDropped
	}
	q.requester = q.view.sender(&q.from)
	if q.requester == nil {
		return statusDropped
	}
	if q.header.AttributeID == mad.AttrClassPortInfo {
		return q.classPortInfo()
	}
	switch q.header.Method {
	case mad.MethodGet, mad.MethodGetTable:
		return q.read()
	case mad.MethodSet, mad.MethodDelete:
		return q.write()
	case mad.MethodGetMulti:
		if q.header.AttributeID == mad.AttrMultiPathRecord {
			return pathQuery{q}.multiPaths()
		}
		return mad.StatusUnsupportedAttribute
	}
	return mad.StatusUnsupportedMethod
}

func (q *query) read() mad.Status {
	if q.header.AttributeID == mad.AttrPathRecord {
		return pathQuery{q}.paths()
	}
	// Calls through a table move their query to the heap. A copy keeps that cost from paths.
	moved := *q
	status := inventoryQuery{&moved}.readRecords()
	*q = moved
	return status
}

func (q *query) write() mad.Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Publish may have come between: a change must obey the policy that it has just enforced.
	q.view = q.Server.view.Load()
	q.requester = q.view.sender(&q.from)
	switch id := q.header.AttributeID; {
	case q.requester == nil || q.timers.closed:
		return statusDropped
	case q.frozen, q.config.Entitled != nil && !q.config.Entitled():
		return statusDropped // Linux and ibacm repeat a request that gets no answer, but take Busy for a refusal
	case id == mad.AttrMCMemberRecord:
		return groupQuery{q}.changeMembership()
	case id == mad.AttrServiceRecord:
		return serviceQuery{q}.changeService()
	case id == mad.AttrGUIDInfoRecord:
		return aliasQuery{q}.changeAliases()
	case id == mad.AttrInformInfo && q.header.Method == mad.MethodSet:
		return subscriptionQuery{q}.subscribe()
	}
	return mad.StatusUnsupportedAttribute
}

// spend counts steps of the search against its limit. Past that, the query is done.
func (q *query) spend(steps int) {
	q.steps -= steps
	switch {
	case q.steps >= 0 || q.failure != mad.StatusOK:
	case q.quick:
		q.failure = statusDeferred
	default:
		q.failure = mad.StatusNoResources
	}
}

// requireWorker ends a quick answer, so that the request goes to the queue for long ones.
func (q *query) requireWorker() {
	if q.quick {
		q.spend(math.MaxInt32 / 2)
	}
}

func (q *query) done() bool {
	return q.failure != mad.StatusOK || q.cut && len(q.out)-q.start >= mad.Size
}

// add puts a record into the answer if it matches the request.
func (q *query) add(record mad.Attribute) {
	q.spend(1)
	if q.done() {
		return
	}
	before := len(q.out)
	q.out = record.Append(q.out)
	if q.stencil.Matches(q.data, q.out[before:]) {
		q.added(before)
	} else {
		q.out = q.out[:before]
	}
}

// added counts the record that was appended at the given offset.
func (q *query) added(offset int) {
	q.stride = mad.RecordStride(len(q.out) - offset)
	q.out = padTo(q.out, offset+q.stride)
	q.count++
	switch {
	case q.count > 1 && !q.wantsTable():
		q.failure = mad.StatusTooManyRecords
	case len(q.out)-q.start > q.config.Limits.AnswerBytes:
		q.failure = mad.StatusNoResources
	}
}

// leadingLID reads the LID with which most records start.
func (q *query) leadingLID() mad.LID { return mad.LID(binary.BigEndian.Uint16(q.data)) }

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
