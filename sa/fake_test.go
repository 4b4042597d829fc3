package sa_test

import (
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

const (
	localGUID mad.GUID = 0x0002c90300000009
	firstSM   mad.LID  = 1
	secondSM  mad.LID  = 2
)

var localGID = mad.NewGID(mad.DefaultSubnetPrefix, localGUID)

// message is what the client sent.
type message struct {
	mad.SAHeader
	to   umad.Address
	data []byte
}

func (m message) refuse(status mad.Status) []byte {
	header := mad.SAHeader{Header: m.Reply(status)}
	return mad.Pad(header.Append(nil))
}

// echo answers as an SA answers a Set.
func (m message) echo() []byte {
	header := mad.SAHeader{Header: m.Reply(mad.StatusOK), AttributeOffset: m.AttributeOffset}
	return append(header.Append(nil), m.data...)
}

func (m message) table(stride int, records ...mad.Attribute) []byte {
	header := mad.SAHeader{Header: m.Reply(mad.StatusOK), RMPP: mad.RMPPHeader{Active: true}, AttributeOffset: uint16(stride / 8)}
	data := header.Append(nil)
	for _, record := range records {
		data = append(data, append(record.Append(nil), make([]byte, stride)...)[:stride]...)
	}
	return data
}

// fakePort is a port whose SA is a function. An answer of nil is silence.
type fakePort struct {
	inbox  chan umad.Packet
	closed chan struct{}

	mu        sync.Mutex
	info      umad.PortInfo
	infoReads int
	answer    func(message) []byte
	sent      []message
}

func newFakePort(answer func(message) []byte) *fakePort {
	return &fakePort{
		inbox: make(chan umad.Packet, 64), closed: make(chan struct{}), answer: answer,
		info: umad.PortInfo{GUID: localGUID, Prefix: mad.DefaultSubnetPrefix, LID: 9, SMLID: firstSM, SMSL: 3, DefaultPKeyIndex: 5},
	}
}

func start(t testing.TB, options sa.Options, answer func(message) []byte) (*sa.Client, *fakePort) {
	port := newFakePort(answer)
	conn := umad.NewConn(port)
	t.Cleanup(func() { _ = conn.Close() })
	return options.NewClient(conn), port
}

func (p *fakePort) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
}

func (p *fakePort) moveManager(lid mad.LID) { p.change(func() { p.info.SMLID = lid }) }

// take returns what was sent since it was last called.
func (p *fakePort) take() (sent []message) {
	p.change(func() { sent, p.sent = p.sent, nil })
	return sent
}

func (p *fakePort) Info() (info umad.PortInfo, _ error) {
	p.change(func() { info = p.info; p.infoReads++ })
	return info, nil
}

func (p *fakePort) Send(packet *umad.Packet) error {
	m := message{to: packet.Addr, data: slices.Clone(packet.Data[mad.SAHeaderSize:])}
	if err := m.Decode(packet.Data); err != nil {
		return err
	}
	var answer func(message) []byte
	p.change(func() { p.sent, answer = append(p.sent, m), p.answer })
	if !m.Method.IsResponse() {
		if data := answer(m); data != nil {
			p.inbox <- umad.Packet{Addr: packet.Addr, Data: data}
		}
	}
	return nil
}

func (p *fakePort) Receive(packet *umad.Packet) error {
	select {
	case *packet = <-p.inbox:
		return nil
	case <-p.closed:
		return umad.ErrClosed
	}
}

func (*fakePort) Listen(umad.Service) (io.Closer, error) { return io.NopCloser(nil), nil }
func (*fakePort) ClaimSM() (io.Closer, error)            { return nil, errors.ErrUnsupported }
func (p *fakePort) Close() error                         { close(p.closed); return nil }

func decode[T any, P sa.AttributeOf[T]](m message) (record T) {
	if err := P(&record).Decode(m.data); err != nil {
		panic(err)
	}
	return record
}
