package umad

import (
	"io"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Port carries MADs to and from one local InfiniBand port. It does not retry or
// match responses: a [Conn] does. Its methods may be called concurrently, but
// Receive has one caller at a time.
type Port interface {
	// Info describes the port as it is now.
	Info() (PortInfo, error)
	// Send transmits p and keeps no part of it. A port may overwrite the upper
	// 32 bits of a request's transaction ID on the wire.
	Send(p *Packet) error
	// Receive waits for a response, or for a request of a service that is
	// listened to, and stores it in p, reusing p.Data if that is large enough.
	// Any error is final; after Close it is [ErrClosed].
	Receive(p *Packet) error
	// Listen has Receive return the requests of a service until the result is closed.
	Listen(s Service) (io.Closer, error)
	// ClaimSM tells the fabric that a subnet manager runs on this port, until the
	// result is closed. It fails if another one does.
	ClaimSM() (io.Closer, error)
	// Close releases the port and ends a waiting Receive.
	Close() error
}

// Batcher is a [Port] that can send many packets for little more than the cost of one. [Conn.Attempt] uses it.
type Batcher interface {
	// Queue copies p. It leaves with the next Flush, or before.
	Queue(p *Packet)
	// Flush sends the packets that are queued.
	Flush() error
}

// PortInfo describes a local port.
type PortInfo struct {
	// Adapter is the device's name, such as "mlx5_0".
	Adapter string
	Number  mad.PortNumber
	GUID    mad.GUID
	Prefix  mad.SubnetPrefix
	LID     mad.LID
	LMC     mad.LMC
	State   mad.PortState
	// SMLID and SMSL address the master subnet manager and its subnet administration.
	SMLID mad.LID
	SMSL  mad.SL
	// DefaultPKeyIndex is where the port's P_Key table holds the default partition.
	DefaultPKeyIndex uint16
	// Window is how many SMPs may be outstanding, for a transport that is known
	// never to drop one. It is 0 for hardware, where SMPs have no flow control.
	Window int
	// NoRMPP marks a transport that cuts every message to one MAD.
	NoRMPP bool
}

// Service names the requests that a program answers.
type Service struct {
	Class mad.Class
	// Version is the class version; 0 means [mad.Class.Version].
	Version uint8
	Methods []mad.Method
	// OUI is the vendor of a class from 0x30 to 0x4f.
	OUI uint32
}

// Address is the far end of a packet, with the local choices needed to reach it.
// The address of a received request is also that of its reply.
type Address struct {
	// LID is [mad.PermissiveLID] for a directed route.
	LID mad.LID
	QP  mad.QPN
	SL  mad.SL
	// PathBits picks one of the local port's LIDs, when it has an LMC.
	PathBits uint8
	// PKeyIndex picks an entry of the local port's P_Key table.
	PKeyIndex uint16
	// Global is used only if its GID is not zero.
	Global GlobalRoute
}

// GlobalRoute is the content of a global route header.
type GlobalRoute struct {
	GID       mad.GID
	GIDIndex  uint8 // of the local GID
	HopLimit  uint8
	TClass    uint8
	FlowLabel uint32
}

// Packet is one MAD, or one whole RMPP message, and its address.
type Packet struct {
	Addr Address
	// Data starts with a [mad.Header]. An RMPP message has its headers once, with
	// the Active flag set, and then all its data; it can be shorter than a MAD.
	Data []byte
	// Timeout is for how long a response to this packet is wanted. It is 0 if none is.
	Timeout time.Duration
	// Lost marks a received packet as the transport's word that one which we sent
	// went unanswered or undelivered. Data then starts with that packet's header.
	Lost bool
}
