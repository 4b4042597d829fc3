package testfabric

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Outcome is what a node's agents did with a MAD.
type Outcome uint8

// The outcomes.
const (
	Passed   Outcome = iota // it is for a program on the node
	Answered                // it has become its response
	Consumed                // it gets no response
)

// request is a Get or a Set before an agent.
type request struct {
	*flight
	fabric *Fabric
	node   *node
	set    bool
	// trusted is false if the M_Key was wrong and a Get is answered all the same.
	trusted bool
	// payload holds the attribute: first the request's, then the response's.
	payload []byte
}

// process plays the firmware: the agents for subnet management, performance and the vendor's class.
func (f *Fabric) process(p *flight) Outcome {
	method := p.header.Method
	if p.isSMP() && method == mad.MethodTrapRepress && p.header.TransactionID>>tagShift == trapTag {
		f.repress(p)
		return Consumed
	}
	if !p.isForAgent() || method != mad.MethodGet && method != mad.MethodSet {
		return Passed
	}
	r := request{flight: p, fabric: f, node: p.to.node, set: method == mad.MethodSet, payload: p.payload()}
	var status mad.Status
	switch {
	case p.header.ClassVersion != 1:
		status = mad.StatusBadVersion
	case p.isSMP() && !r.authenticate():
		return Consumed
	default:
		status = r.answer()
	}
	if r.set && status == mad.StatusOK && f.onSet != nil {
		applied := p.packet()
		applied.Data = slices.Clone(p.data)
		f.applied = append(f.applied, applied)
	}
	p.respond(status)
	if r.node.tamper != nil {
		r.node.tamper(Packet{From: p.to.end().source(), To: p.from.source(), Header: p.header, Data: p.data})
	}
	return Answered
}

// isForAgent reports whether the node's firmware, and not a program on it, deals with such a packet.
func (p *flight) isForAgent() bool {
	return p.isSMP() && p.header.AttributeID != mad.AttrSMInfo || p.header.Class == mad.ClassPerformance ||
		p.header.Class == mad.ClassMellanox && p.to.node.device.Vendor.Class
}

func (r *request) execute() mad.Status {
	switch r.header.Class {
	case mad.ClassPerformance:
		return r.performance()
	case mad.ClassMellanox:
		return r.vendor()
	default:
		return r.manage()
	}
}

var noLease time.Time

func (p *flight) mKey() mad.Key { return mad.Key(binary.BigEndian.Uint64(p.data[mKeyOffset:])) }

// authenticate checks the M_Key, and reports whether the request is to be answered.
func (r *request) authenticate() bool {
	end := r.to.end()
	if end.takesMKey(r.mKey()) {
		r.trusted = true
		return true
	}
	if !r.set && end.info.MKeyProtectBits < 2 {
		r.trusted = end.info.MKeyProtectBits == 0
		return true
	}
	r.fabric.violateMKey(r.flight)
	return false
}

// takesMKey reports whether a key is the port's. That shows that its owner is there, and so stops the lease from running out.
func (p *port) takesMKey(key mad.Key) bool {
	p.expireLease()
	if p.info.MKey != 0 && p.info.MKey != key {
		return false
	}
	p.leaseEnd = noLease
	return true
}

// expireLease lets anybody read the M_Key once its owner has been absent for the lease period.
func (p *port) expireLease() {
	if !p.leaseEnd.IsZero() && !time.Now().Before(p.leaseEnd) {
		p.info.MKeyProtectBits, p.leaseEnd = 0, noLease
	}
}

func (r *request) manage() mad.Status {
	switch r.header.AttributeID {
	case mad.AttrNodeInfo:
		info := r.to.nodeInfo()
		info.Append(r.blank())
		return r.readOnly()
	case mad.AttrNodeDescription:
		r.node.description.Append(r.blank())
		return r.readOnly()
	case mad.AttrPortInfo:
		return r.portInfo()
	case mad.AttrPortInfoExtended:
		return r.portInfoExtended()
	case mad.AttrMellanoxPortInfo:
		return r.mellanoxPortInfo()
	case mad.AttrMellanoxGeneralInfoSMP:
		return r.generalInfoSMP()
	case mad.AttrMellanoxRegisterSMP:
		return r.registerSMP()
	case mad.AttrAdaptiveRoutingInfo, mad.AttrAdaptiveGroupTable, mad.AttrAdaptiveForwardingTable:
		return r.adaptiveRouting()
	case mad.AttrVirtualizationInfo, mad.AttrVPortStateTable, mad.AttrVPortInfo, mad.AttrVNodeInfo, mad.AttrVPortPKeyTable:
		return r.virtualization()
	case mad.AttrGUIDInfo:
		return r.guidInfo()
	case mad.AttrPKeyTable:
		return r.pkeyTable()
	case mad.AttrSLToVLTable:
		return r.slToVL()
	case mad.AttrVLArbitrationTable:
		return r.arbitration()
	case mad.AttrLEDInfo:
		if r.set {
			_ = r.node.led.Decode(r.payload)
		}
		r.node.led.Append(r.blank())
		return mad.StatusOK
	}
	if r.node.isSwitch() {
		switch r.header.AttributeID {
		case mad.AttrSwitchInfo:
			return r.switchInfo()
		case mad.AttrLinearForwardingTable:
			return r.linearTable()
		case mad.AttrMulticastForwardingTable:
			return r.multicastTable()
		}
	}
	return mad.StatusUnsupportedAttribute
}

// blank clears the payload, and returns it empty for the answer to be appended.
func (r *request) blank() []byte {
	clear(r.payload)
	return r.payload[:0]
}

func (r *request) readOnly() mad.Status {
	if !r.set {
		return mad.StatusOK
	}
	r.fabric.violate(r.to.end(), r.flight, "the attribute cannot be set")
	return mad.StatusUnsupportedAttribute
}

// refuse rejects a request. A Set that has to be rejected is a violation; a Get may be probing.
func (r *request) refuse(at *port, format string, args ...any) mad.Status {
	if r.set {
		r.fabric.violate(at, r.flight, format, args...)
	}
	return mad.StatusInvalidValue
}

// addressed returns the port that a modifier names on a switch, and on other nodes the port of arrival.
func (r *request) addressed(number uint32) *port {
	if !r.node.isSwitch() {
		return r.to
	}
	return r.numbered(number)
}

// numbered returns the port that a modifier names, where 0 on an adapter is the port of arrival.
func (r *request) numbered(number uint32) *port {
	switch {
	case number >= uint32(len(r.node.ports)):
		return nil
	case number == 0:
		return r.to.end()
	}
	return &r.node.ports[number]
}

func (r *request) noSuchPort() mad.Status { return r.refuse(r.to.end(), "the node has no such port") }
