package mad

import "fmt"

// BaseVersion is the version of the MAD format on InfiniBand.
const BaseVersion = 1

// Header starts every MAD.
//
//mad:layout 24
type Header struct {
	BaseVersion   uint8
	Class         Class
	ClassVersion  uint8
	Method        Method
	Status        Status
	ClassSpecific uint16
	TransactionID uint64
	AttributeID   AttributeID
	reserved      uint16
	Modifier      uint32
}

// NewHeader returns the header of a request, with the versions that its class uses.
func NewHeader(class Class, method Method, attribute AttributeID, modifier uint32) Header {
	return Header{
		BaseVersion: BaseVersion, Class: class, ClassVersion: class.Version(),
		Method: method, AttributeID: attribute, Modifier: modifier,
	}
}

// Reply returns the header that answers the request h.
func (h Header) Reply(status Status) Header {
	h.Method, h.Status = h.Method.Response(), status
	if h.Class == ClassSMPDirected {
		h.Status |= StatusReturning
	}
	return h
}

// Err returns the status of a response as an error, or nil if it reports success.
func (h Header) Err() error {
	status := h.Status
	if h.Class == ClassSMPDirected {
		status &^= StatusReturning
	}
	if status == StatusOK {
		return nil
	}
	return status
}

// Class is a management class: the service that a MAD is for.
type Class uint8

// The management classes that this module speaks.
const (
	ClassSMP         Class = 0x01 // subnet management, LID routed
	ClassSA          Class = 0x03 // subnet administration
	ClassPerformance Class = 0x04
	ClassMellanox    Class = 0x0a // Mellanox's and NVIDIA's own
	ClassSMPDirected Class = 0x81 // subnet management, directed route
)

// QP returns the queue pair that carries the class.
func (c Class) QP() QPN {
	if c == ClassSMP || c == ClassSMPDirected {
		return QP0
	}
	return QP1
}

// Version returns the class version in common use.
func (c Class) Version() uint8 {
	const congestionControl = 0x21
	if c == ClassSA || c == congestionControl {
		return 2
	}
	return 1
}

// String names the class.
func (c Class) String() string {
	switch c {
	case ClassSMP:
		return "Subn"
	case ClassSMPDirected:
		return "SubnDirected"
	case ClassSA:
		return "SubnAdm"
	case ClassPerformance:
		return "Perf"
	case ClassMellanox:
		return "Mellanox"
	}
	return fmt.Sprintf("Class(0x%02x)", uint8(c))
}

// Method is the operation that a MAD asks for or answers.
type Method uint8

// The methods. Those from GetTable on belong to subnet administration.
const (
	MethodGet           Method = 0x01
	MethodSet           Method = 0x02
	MethodSend          Method = 0x03
	MethodTrap          Method = 0x05
	MethodReport        Method = 0x06
	MethodTrapRepress   Method = 0x07
	MethodGetResp       Method = 0x81
	MethodReportResp    Method = 0x86
	MethodGetTable      Method = 0x12
	MethodGetTraceTable Method = 0x13
	MethodGetMulti      Method = 0x14
	MethodDelete        Method = 0x15
	MethodGetTableResp  Method = 0x92
	MethodGetMultiResp  Method = 0x94
	MethodDeleteResp    Method = 0x95

	responseBit Method = 0x80
)

var methodNames = []string{
	MethodGet: "Get", MethodSet: "Set", MethodSend: "Send", MethodTrap: "Trap", MethodReport: "Report",
	MethodTrapRepress: "TrapRepress", MethodGetTable: "GetTable", MethodGetTraceTable: "GetTraceTable",
	MethodGetMulti: "GetMulti", MethodDelete: "Delete",
}

// IsResponse reports whether m answers a request. TrapRepress does.
func (m Method) IsResponse() bool { return m&responseBit != 0 || m == MethodTrapRepress }

// Response returns the method that answers m.
func (m Method) Response() Method {
	switch m {
	case MethodSet:
		return MethodGetResp
	case MethodTrap:
		return MethodTrapRepress
	case MethodGetTraceTable:
		return MethodGetTableResp
	default:
		return m | responseBit
	}
}

// String names the method.
func (m Method) String() string {
	if m&responseBit != 0 {
		return formatEnum(m&^responseBit, methodNames) + "Resp"
	}
	return formatEnum(m, methodNames)
}

// RMPPHeader follows the [Header] in classes whose messages can span several MADs.
//
//mad:layout 12
type RMPPHeader struct {
	Version      uint8
	Type         RMPPType
	ResponseTime Lifetime `bits:"5"`
	Last         bool
	First        bool
	Active       bool
	Status       uint8
	Segment      uint32
	// Length is the payload length in a data segment, and the window's last segment in an ACK.
	Length uint32
}

// RMPPType is the kind of an RMPP packet.
type RMPPType uint8

// The kinds of RMPP packet.
const (
	RMPPData RMPPType = iota + 1
	RMPPAck
	RMPPStop
	RMPPAbort
)

// SAHeader is everything that precedes the records of a subnet administration message.
//
//mad:layout 56
type SAHeader struct {
	Header
	RMPP RMPPHeader
	// Key is the SA_Key of a trusted request, and otherwise zero.
	Key Key
	// AttributeOffset is the distance from one record to the next, in units of 8 bytes.
	AttributeOffset uint16
	reserved        uint16
	ComponentMask   ComponentMask
}

// ComponentMask tells which fields of a record an SA request gives.
type ComponentMask uint64
