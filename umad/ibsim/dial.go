package ibsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// ErrNotRunning is returned when no simulator listens on the socket, or when it has exited.
var ErrNotRunning = errors.New("no simulator is running")

// patience limits each wait for the simulator itself to answer.
const patience = 10 * time.Second

// Options say which simulator to use, and where to attach. The C tools take the
// first two from IBSIM_SOCKNAME and SIM_HOST; this package reads no environment.
type Options struct {
	// Socket is the base of the simulator's socket names; "" means "sim".
	Socket string
	// Node is the id or the description of a node; "" means the first one in the
	// topology file. A host is attached at port 1, a switch at port 0.
	Node string
}

// Dial attaches to a node of a running simulator. Stock ibsim has room for ten
// clients, and frees a place when the port is closed.
//
// The context governs only the attaching. Whatever its deadline, a simulator that is
// silent for 10 s fails Dial, or a later call that waits for it, with [os.ErrDeadlineExceeded].
func Dial(ctx context.Context, options Options) (umad.Port, error) {
	options.Socket = cmp.Or(options.Socket, simwire.DefaultSocket)
	p, err := dialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("attaching to simulator %q: %w", options.Socket, err)
	}
	return p, nil
}

// dialContext leaves an abandoned attempt to finish and detach by itself. Cut short, it would
// keep its place in ibsim, which also aborts if a client's socket is gone when it comes to it.
func dialContext(ctx context.Context, options Options) (*port, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var p *port
	outcome := make(chan error)
	go func() {
		var err error
		p, err = dial(options)
		select {
		case outcome <- err:
		case <-ctx.Done():
			if err == nil {
				_ = p.Close()
			}
		}
	}()
	select {
	case err := <-outcome:
		return p, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func dial(options Options) (*port, error) {
	if len(options.Node) > simwire.MaxName {
		return nil, fmt.Errorf("node name %q is over the protocol's %d bytes: use the node's id", options.Node, simwire.MaxName)
	}
	p := &port{options: options}
	token := 1 + rand.Uint32N(math.MaxInt32)
	var err error
	p.control, err = bind(simwire.ClientControl(options.Socket, token))
	if err != nil {
		return nil, err
	}
	p.data, err = bind(simwire.ClientData(options.Socket, token))
	if err != nil {
		return nil, errors.Join(err, p.control.Close())
	}
	if err := p.attach(token); err != nil {
		return nil, errors.Join(err, p.control.Close(), p.data.Close())
	}
	if err := p.identify(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *port) attach(token uint32) error {
	if err := p.control.connect(simwire.ServerControl(p.options.Socket)); err != nil {
		return err
	}
	message := simwire.Control{Op: simwire.Connect}
	message.SetWord(token)
	message.SetName(p.options.Node)
	switch err := p.call(&message); {
	case errors.Is(err, errRefused) && p.options.Node == "":
		return errors.New("it has no room for another client")
	case errors.Is(err, errRefused):
		return fmt.Errorf("it has no node %q, or no room for another client", p.options.Node)
	case err != nil:
		return err
	}
	p.slot = message.Word()
	return p.data.connect(simwire.ServerData(p.options.Socket, p.slot))
}

// identify asks the node for the port's GUID, which the control messages get wrong.
func (p *port) identify() error {
	answer, err := p.askLocally(mad.AttrNodeInfo, patience)
	if err != nil {
		return err
	}
	if answer != nil {
		return p.node.Decode(answer.Data[:])
	}
	// The simulator is dropping this node's packets, so rely on how it numbers ports.
	message := simwire.Control{Op: simwire.GetNodeInfo}
	if err := p.call(&message); err != nil {
		return err
	}
	err = p.node.Decode(message.Data[:])
	p.node.PortGUID = p.node.NodeGUID + mad.GUID(p.node.LocalPort)
	return err
}

// askLocally sends a Get to the port itself, and returns nil if that bounces. Nobody else may be receiving.
func (p *port) askLocally(attribute mad.AttributeID, timeout time.Duration) (*mad.DirectedSMP, error) {
	packet := mad.DirectedSMP{
		Header: mad.NewHeader(mad.ClassSMPDirected, mad.MethodGet, attribute, 0),
		DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID,
	}
	id := rand.Uint32()
	packet.TransactionID = uint64(id)
	if err := p.Send(&umad.Packet{Addr: umad.Address{LID: mad.PermissiveLID}, Data: packet.Append(nil)}); err != nil {
		return nil, err
	}
	defer p.data.limit(0)
	p.data.limit(timeout)
	for {
		var answer umad.Packet
		if err := p.Receive(&answer); err != nil {
			return nil, err
		}
		switch {
		case packet.Decode(mad.Pad(answer.Data)) != nil || uint32(packet.TransactionID) != id:
		case answer.Lost:
			return nil, nil
		default:
			return &packet, nil
		}
	}
}

var errRefused = errors.New("the simulator refused a control request")

// call sends a control request and overwrites it with the reply.
func (p *port) call(message *simwire.Control) error {
	p.calling.Lock()
	defer p.calling.Unlock()
	op := message.Op
	message.Slot = p.slot
	p.control.limit(patience)
	if err := p.control.write(message.Append(nil)); err != nil {
		return err
	}
	for {
		reply, err := p.control.read()
		switch {
		case err != nil:
			return err
		case !message.Decode(reply):
		case message.Op == simwire.Refused:
			return errRefused
		case message.Op == op: // The other replies belong to calls that timed out.
			return nil
		}
	}
}
