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

// manner says how a request is to be answered.
type manner struct {
	quick bool // give up on a long search
	cut   bool // send no more than one MAD
}

// query is one request and the answer being built.
type query struct {
	*Server
	manner
	view      *view
	header    mad.SAHeader
	data      []byte // the request's record
	from      umad.Address
	requester *end
	trusted   bool

	stencil       mad.Stencil // what add compares with data
	out           []byte
	start         int // of the answer in out
	count, stride int
	steps         int        // left for the search
	failure       mad.Status // why the search ended early
}

// Answer appends to out the reply to a request, as one whole RMPP message if it is a table.
// It appends nothing if the request gets no reply: it is not for subnet
// administration, its key is wrong, or its sender is not known.
func (s *Server) Answer(request []byte, from umad.Address, out []byte) []byte {
	out, _ = s.answer(request, from, out, manner{})
	return out
}

func (s *Server) answer(request []byte, from umad.Address, out []byte, how manner) ([]byte, mad.Status) {
	q := query{Server: s, manner: how, view: s.view.Load(), from: from, start: len(out)}
	if q.header.Decode(request) != nil || q.header.Class != mad.ClassSA || q.header.Method.IsResponse() {
		s.config.Counters.dropped.Add(1)
		return out, statusDropped
	}
	q.data, q.out = request[mad.SAHeaderSize:], append(out, request[:mad.SAHeaderSize]...)
	if q.steps = s.config.Limits.AnswerBytes / pathSize; how.quick {
		q.steps = quickSteps
	}
	status := q.serve()
	switch {
	case status != mad.StatusOK:
	case q.failure != mad.StatusOK:
		status = q.failure
	case q.count == 0 && q.header.Method == mad.MethodGet:
		status = mad.StatusNoRecords
	}
	switch status {
	case statusDropped:
		s.config.Counters.dropped.Add(1)
		return out, status
	case statusDeferred:
		return out, status
	case mad.StatusOK:
		s.config.Counters.count(q.header.AttributeID, status)
		return q.finish(), status
	}
	return s.refuse(request, out, status), status
}

// replyHeader turns the header of a request into that of a reply of one MAD.
func replyHeader(header mad.SAHeader, status mad.Status) mad.SAHeader {
	header.Header, header.RMPP, header.Key, header.AttributeOffset = header.Reply(status), mad.RMPPHeader{}, 0, 0
	if header.AttributeID == mad.AttrMultiPathRecord {
		header.AttributeID = mad.AttrPathRecord
	}
	return header
}

// refuse appends a reply that repeats a well-formed request, with an error status.
func (s *Server) refuse(request, out []byte, status mad.Status) []byte {
	var header mad.SAHeader
	_ = header.Decode(request)
	s.config.Counters.count(header.AttributeID, status)
	header = replyHeader(header, status)
	end := len(out) + mad.Size
	out = append(header.Append(out), request[mad.SAHeaderSize:min(len(request), mad.Size)]...)
	return padTo(out, end)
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
	case q.header.AttributeID == mad.AttrServiceRecord && q.identify():
		return mad.StatusOK
	case q.view == nil:
		return statusDropped
	}
	if q.requester = q.view.sender(&q.from); q.requester == nil {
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
			return q.multiPaths()
		}
		return mad.StatusUnsupportedAttribute
	}
	return mad.StatusUnsupportedMethod
}

func (q *query) read() mad.Status {
	if q.header.AttributeID == mad.AttrPathRecord {
		return q.paths()
	}
	// Calls through a table move their query to the heap. A copy keeps that cost from paths.
	moved := *q
	status := moved.readRecords()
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
	case q.requester == nil || q.closed:
		return statusDropped
	case q.frozen, q.config.Entitled != nil && !q.config.Entitled():
		return statusDropped // Linux and ibacm repeat a request that gets no answer, but take Busy for a refusal
	case id == mad.AttrMCMemberRecord:
		return q.changeMembership()
	case id == mad.AttrServiceRecord:
		return q.changeService()
	case id == mad.AttrGUIDInfoRecord:
		return q.changeAliases()
	case id == mad.AttrInformInfo && q.header.Method == mad.MethodSet:
		return q.subscribe()
	}
	return mad.StatusUnsupportedAttribute
}

// spend takes steps from the search, and reports whether it may go on.
func (q *query) spend(steps int) bool {
	if q.steps -= steps; q.steps < 0 && q.failure == mad.StatusOK {
		if q.failure = mad.StatusNoResources; q.quick {
			q.failure = statusDeferred
		}
	}
	return !q.done()
}

// takeTime sends a request to the queue for long answers, if it is not from there.
func (q *query) takeTime() bool { return !q.quick || q.spend(math.MaxInt32/2) }

func (q *query) done() bool {
	return q.failure != mad.StatusOK || q.cut && len(q.out)-q.start >= mad.Size
}

// add puts a record into the answer if it matches the request.
func (q *query) add(record mad.Attribute) {
	if !q.spend(1) {
		return
	}
	before := len(q.out)
	if q.out = record.Append(q.out); q.stencil.Matches(q.data, q.out[before:]) {
		q.added(before)
	} else {
		q.out = q.out[:before]
	}
}

// added counts the record that was appended at the given offset.
func (q *query) added(offset int) {
	q.stride = mad.RecordStride(len(q.out) - offset)
	q.out = padTo(q.out, offset+q.stride)
	switch q.count++; {
	case q.count > 1 && !q.wantsTable():
		q.failure = mad.StatusTooManyRecords
	case len(q.out)-q.start > q.config.Limits.AnswerBytes:
		q.failure = mad.StatusNoResources
	}
}

// leadingLID reads the LID with which most records start.
func (q *query) leadingLID() mad.LID { return mad.LID(binary.BigEndian.Uint16(q.data)) }
