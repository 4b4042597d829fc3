package routing

import (
	"context"
	"errors"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

var (
	// ErrUnsuitable is returned by an engine that is not made for the fabric's shape.
	ErrUnsuitable = errors.New("fabric does not suit the engine")
	// ErrDuplicateLID is returned when two ports claim the same LID.
	ErrDuplicateLID = errors.New("duplicate LID")
)

// Engine computes forwarding tables. Write one on a [Builder].
type Engine interface {
	// Name is what an operator calls the engine, such as "ftree".
	Name() string
	Route(ctx context.Context, request *Request) (*Result, error)
}

// Request is the input of an [Engine].
type Request struct {
	// Fabric gives the cables and their rates, and each end port's LID and LMC. A port with LID 0 is not
	// routed. The tables refer to the Fabric, so do not change it afterwards.
	Fabric *topology.Fabric

	// Previous is the tables to repair, or nil to balance from scratch. They may belong to
	// an older Fabric: switches are matched by GUID. Entries that still arrive are kept,
	// unless no repair without a new credit loop is found.
	//
	// Cables that the Fabric of Previous lacked, or had at another rate, get their share of the routes. Without such
	// cables nothing that arrives is moved, not even out of a credit loop that Previous has.
	Previous *Tables

	// Avoid names cables between switches, each by either of its ports in Fabric, that are to
	// carry no route unless the fabric would fall apart without them.
	Avoid []*topology.Port

	// AvoidSwitches names switches of Fabric through which no route is to pass, unless the
	// fabric would fall apart without them. Each keeps one cable, for the packets from and to itself.
	AvoidSwitches []*topology.Node

	// Seats are the places of hosts that may come back. The others are routed as if those were there, and each of
	// those gets its routes again when it does. A seat is ignored if a port of Fabric has its place or its LID.
	// Nil stands for the [Tables.Seats] of Previous, so give seats only to route without the tables that
	// had them, or to forget some.
	Seats []Seat

	// Settle, if it is positive and there is a Previous, also moves up to that many LIDs to the routes that they would
	// get from scratch. [Result.Drift] tells what is left. A negative number only measures.
	// Either costs as much as routing from scratch.
	Settle int

	// Scratch, if not nil, lends memory from earlier requests.
	Scratch *Scratch
}

func (r *Request) avoided() graph.Avoided {
	return graph.Avoided{Cables: r.Avoid, Switches: r.AvoidSwitches}
}

// CutOff returns the ports of the hosts that would lose their way to the others if the cables
// and switches that a request avoids were gone. Routes to those hosts still use what is avoided.
// Where the fabric would split, the hosts of all parts but the largest are cut off.
func CutOff(request *Request) []*topology.Port {
	if request == nil || request.Fabric == nil {
		return nil
	}
	return graph.CutOff(request.Fabric, request.avoided())
}

// Result is the output of an [Engine].
type Result struct {
	engine    string
	tables    *Tables
	fallbacks []Fallback
	drift     Drift
}

// Engine returns the name of the engine that made the tables.
func (r *Result) Engine() string { return r.engine }

// Tables returns the forwarding tables. They never change.
func (r *Result) Tables() *Tables { return r.tables }

// Fallbacks lists the engines of a [Chain] that were tried first and passed over.
func (r *Result) Fallbacks() []Fallback { return r.fallbacks }

// Drift tells how far the tables are from fresh ones. It is zero unless the request had a Previous and asked to [Request.Settle].
func (r *Result) Drift() Drift { return r.drift }

// HostOrder returns the hosts' ports in the order that fresh routes favour: with MPI ranks
// placed in this order, shift patterns meet the least congestion. It is nil if the engine
// favours none.
func (r *Result) HostOrder() (ports []*topology.Port) {
	planned := r.tables.planned()
	if planned.memo == nil {
		return nil
	}
	for _, end := range planned.memo.HostOrder {
		if port := planned.graph.Ends[end].Port; port.Peer != nil {
			ports = append(ports, port)
		}
	}
	return ports
}
