package saserver

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// Listener receives the requests for subnet administration that reach a port, and passes them to the [Server]
// that is attached. While there is none it drops them.
//
// A manager keeps one for as long as it runs, in every role. Without a listener the kernel answers each request
// with an error, and Linux hosts give up at an error, whereas they repeat a request that gets no answer.
type Listener struct {
	conn         *umad.Conn
	registration io.Closer
	attached     atomic.Pointer[transport]
}

// Listen starts receiving the requests that reach conn.
func Listen(conn *umad.Conn) (*Listener, error) {
	l := &Listener{conn: conn}
	var err error
	l.registration, err = conn.Handle(umad.Service{Class: mad.ClassSA, Methods: []mad.Method{
		mad.MethodGet, mad.MethodSet, mad.MethodGetTable, mad.MethodGetTraceTable, mad.MethodGetMulti, mad.MethodDelete,
	}}, l.handle)
	if err != nil {
		return nil, fmt.Errorf("listening for subnet administration, which another subnet manager on this port prevents: %w", err)
	}
	return l, nil
}

// Close stops receiving. It does not close the server that is attached.
func (l *Listener) Close() error { return l.registration.Close() }

func (l *Listener) handle(request *umad.Packet) {
	if t := l.attached.Load(); t != nil {
		t.handle(request)
	}
}
