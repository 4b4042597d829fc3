package capture

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/google/gopacket"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// infoLifetime is for how long the local port's address is taken to hold.
const infoLifetime = time.Second

// Tap returns a port that works as port does, and writes to w all that it sends and receives.
// If a write fails the capture ends, the port goes on, and its Close returns the error.
//
// A program sees less than the wire does. The headers around each MAD are rebuilt from
// its address, with the default P_Key, and an RMPP message is cut into data segments
// with no acknowledgements.
func Tap(port umad.Port, w *Writer) umad.Port { return &tap{Port: port, writer: w} }

type tap struct {
	umad.Port
	writer *Writer

	mu       sync.Mutex
	info     umad.PortInfo
	infoTime time.Time
	sequence uint32
	err      error
}

func (t *tap) Send(p *umad.Packet) error {
	t.record(p, true) // The packet is written first, so that its answer cannot come before it.
	return t.Port.Send(p)
}

func (t *tap) Receive(p *umad.Packet) error {
	err := t.Port.Receive(p)
	if err == nil && !p.Lost {
		t.record(p, false)
	}
	return err
}

func (t *tap) Close() error {
	err := t.Port.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(err, t.err)
}

func (t *tap) record(p *umad.Packet, sent bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	packet := Packet{Time: time.Now()}
	if t.err != nil || packet.MAD.Decode(p.Data) != nil {
		return
	}
	packet.Datagram = t.envelope(p.Addr, packet.MAD.Class, sent, packet.Time)
	for data := range segments(packet.MAD.Class, p.Data) {
		t.sequence++
		packet.Datagram.SequenceNumber = t.sequence
		t.err = packet.MAD.DecodeFromBytes(data, gopacket.NilDecodeFeedback)
		if t.err == nil {
			t.err = t.writer.Write(&packet)
		}
		if t.err != nil {
			return
		}
	}
}

func (t *tap) envelope(far umad.Address, class mad.Class, sent bool, now time.Time) Datagram {
	d := Datagram{SL: far.SL, SLID: mad.PermissiveLID, DLID: far.LID, PKey: 0xffff, VL: 15}
	if class.QP() == mad.QP1 {
		d.VL, d.QKey, d.SourceQP, d.DestinationQP = 0, mad.GSIQKey, mad.QP1, cmp.Or(far.QP, mad.QP1)
	}
	if far.LID != mad.PermissiveLID {
		if t.info.LID == 0 || now.Sub(t.infoTime) > infoLifetime {
			t.info, _ = t.Info() // If the port fails, Send and Receive report that.
			t.infoTime = now
		}
		d.SLID = t.info.LID | mad.LID(far.PathBits)
	}
	if route := far.Global; route.GID != (mad.GID{}) {
		d.SGID, d.DGID = mad.NewGID(t.info.Prefix, t.info.GUID), route.GID
		d.TClass, d.FlowLabel, d.HopLimit = route.TClass, route.FlowLabel, route.HopLimit
	}
	if !sent {
		d.SLID, d.DLID, d.SGID, d.DGID = d.DLID, d.SLID, d.DGID, d.SGID
		d.SourceQP, d.DestinationQP = d.DestinationQP, d.SourceQP
	}
	return d
}

// segments yields the MADs that carry a message.
func segments(class mad.Class, message []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var rmpp mad.RMPPHeader
		start := dataOffset(class)
		if class != mad.ClassSA && !isVendorWithRMPP(class) || len(message) < start ||
			rmpp.Decode(message[headerSize:]) != nil || !rmpp.Active {
			yield(message[:min(len(message), mad.Size)])
			return
		}
		data, room := message[start:], mad.Size-start
		count := max(1, (len(data)+room-1)/room)
		for i := range count {
			part := data[i*room : min(len(data), (i+1)*room)]
			rmpp = mad.RMPPHeader{Version: 1, Type: mad.RMPPData, Active: true, First: i == 0, Last: i == count-1, Segment: uint32(i + 1)}
			// A length counts the class's own header once for each segment.
			if rmpp.First {
				rmpp.Length = uint32(count*(start-rmppEnd) + len(data))
			} else if rmpp.Last {
				rmpp.Length = uint32(start - rmppEnd + len(part))
			}
			if !yield(slices.Concat(message[:headerSize], rmpp.Append(nil), message[rmppEnd:start], part)) {
				return
			}
		}
	}
}
