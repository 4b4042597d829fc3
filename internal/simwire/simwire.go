// Package simwire holds the messages of ibsim's socket protocol, for both its ends.
package simwire

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/ibkit/ibkit/mad"
)

// DefaultSocket is the base of the socket names when none is given.
const DefaultSocket = "sim"

// The sockets are Unix datagram sockets in the abstract namespace. The final NUL is part of each name.
func socketName(base, role string) string { return "@" + base + ":" + role + "\x00" }

// ServerControl names the socket on which a simulator takes control messages.
func ServerControl(base string) string { return socketName(base, "ctl") }

// ServerData names a simulator's data socket for one slot.
func ServerData(base string, slot uint32) string { return socketName(base, "out"+decimal(slot)) }

// ClientControl names the socket on which a client gets control replies.
func ClientControl(base string, token uint32) string { return socketName(base, "ctl"+decimal(token)) }

// ClientData names a client's data socket.
func ClientData(base string, token uint32) string { return socketName(base, "in"+decimal(token)) }

func decimal(n uint32) string { return strconv.FormatUint(uint64(n), 10) }

// Op is the type of a control message.
type Op uint32

// The control operations. A reply repeats its request's, or is Refused.
const (
	Refused Op = iota
	Connect
	Disconnect
	GetPort
	GetVendor
	GetGID
	GetGUID
	GetNodeInfo
	GetPortInfo
	SetIsSM
	GetPKeys
)

const (
	// ControlSize is the length of every control message.
	ControlSize = 80
	// MaxName is the length of the longest node name that Connect can carry.
	MaxName = 31

	magic      = 0xdeadbeef
	nameOffset = 12
)

// Control is a control request or its reply. Its numbers are in host byte order.
type Control struct {
	Slot uint32
	Op   Op
	Data [64]byte
}

// Append encodes c onto b.
func (c *Control) Append(b []byte) []byte {
	for _, word := range [...]uint32{magic, c.Slot, uint32(c.Op), uint32(len(c.Data))} {
		b = binary.NativeEndian.AppendUint32(b, word)
	}
	return append(b, c.Data[:]...)
}

// Decode reads b into c, and reports whether b is a control message.
func (c *Control) Decode(b []byte) bool {
	if len(b) != ControlSize || binary.NativeEndian.Uint32(b) != magic {
		return false
	}
	*c = Control{Slot: binary.NativeEndian.Uint32(b[4:]), Op: Op(binary.NativeEndian.Uint32(b[8:])), Data: [64]byte(b[16:])}
	return true
}

// Word returns the first number of the data: a token, a slot or the flag of SetIsSM.
func (c *Control) Word() uint32 { return binary.NativeEndian.Uint32(c.Data[:]) }

// SetWord sets what [Control.Word] returns.
func (c *Control) SetWord(n uint32) { binary.NativeEndian.PutUint32(c.Data[:], n) }

// Name returns the node name of a Connect message.
func (c *Control) Name() string {
	name, _, _ := bytes.Cut(c.Data[nameOffset:][:MaxName], []byte{0})
	return string(name)
}

// SetName sets the node name of a Connect message.
func (c *Control) SetName(name string) {
	field := c.Data[nameOffset:][:MaxName+1]
	clear(field)
	copy(field[:MaxName], name)
}

const (
	// FrameSize is the length of every data message.
	FrameSize = frameHeader + mad.Size

	frameHeader = 32
	timedOut    = 110 // Linux's ETIMEDOUT
)

// Frame is a data message: one MAD and its addresses.
type Frame struct {
	DLID, SLID mad.LID
	DQP, SQP   mad.QPN
	// Lost marks a frame that comes back to its sender undelivered.
	Lost bool
	// MAD is cut to [mad.Size] by Put, and points into the argument of Decode.
	MAD []byte
}

// Put encodes f into b.
func (f *Frame) Put(b *[FrameSize]byte) {
	clear(b[:frameHeader])
	binary.BigEndian.PutUint16(b[0:], uint16(f.DLID))
	binary.BigEndian.PutUint16(b[4:], uint16(f.SLID))
	binary.BigEndian.PutUint32(b[8:], uint32(f.DQP))
	binary.BigEndian.PutUint32(b[12:], uint32(f.SQP))
	if f.Lost {
		binary.BigEndian.PutUint32(b[16:], timedOut)
	}
	n := copy(b[frameHeader:], f.MAD)
	clear(b[frameHeader+n:])
	binary.BigEndian.PutUint64(b[24:], uint64(n))
}

// Decode reads b into f, and reports whether b is a data message.
func (f *Frame) Decode(b []byte) bool {
	if len(b) != FrameSize {
		return false
	}
	*f = Frame{
		DLID: mad.LID(binary.BigEndian.Uint16(b[0:])), SLID: mad.LID(binary.BigEndian.Uint16(b[4:])),
		DQP: mad.QPN(binary.BigEndian.Uint32(b[8:])), SQP: mad.QPN(binary.BigEndian.Uint32(b[12:])),
		Lost: binary.BigEndian.Uint32(b[16:]) != 0,
		MAD:  b[frameHeader:][:min(binary.BigEndian.Uint64(b[24:]), mad.Size)],
	}
	return true
}
