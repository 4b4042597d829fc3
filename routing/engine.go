package routing

import (
	"context"
	"errors"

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
	// Fabric gives the cables, and each end port's LID and LMC. A port with LID 0 is not
	// routed. The tables refer to the Fabric, so do not change it afterwards.
	Fabric *topology.Fabric

	// Previous is the tables to repair, or nil to balance from scratch. They may belong to
	// an older Fabric: switches are matched by GUID. Entries that still arrive are kept,
	// unless no repair without a new credit loop is found.
	//
	// Cables that the Fabric of Previous lacked get their share of the routes. Without such
	// cables nothing that arrives is moved, not even out of a credit loop that Previous has.
	Previous *Tables

	// Avoid names cables between switches, each by either of its ports in Fabric, that are to
	// carry no route unless the fabric would fall apart without them.
	Avoid []*topology.Port

	// Scratch, if not nil, lends memory from earlier requests.
	Scratch *Scratch
}

// Result is the output of an [Engine].
type Result struct {
	engine    string
	tables    *Tables
	fallbacks []Fallback
}

// Engine returns the name of the engine that made the tables.
func (r *Result) Engine() string { return r.engine }

// Tables returns the forwarding tables. They never change.
func (r *Result) Tables() *Tables { return r.tables }

// Fallbacks lists the engines of a [Chain] that were tried first and passed over.
func (r *Result) Fallbacks() []Fallback { return r.fallbacks }

// HostOrder returns the hosts' ports in the order that fresh routes favour: with MPI ranks
// placed in this order, shift patterns meet the least congestion. It is nil if the engine
// favours none.
func (r *Result) HostOrder() (ports []*topology.Port) {
	if memo := r.tables.memo; memo != nil {
		for _, end := range memo.HostOrder {
			ports = append(ports, r.tables.graph.Ends[end].Port)
		}
	}
	return ports
}
