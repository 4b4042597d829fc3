package smp

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// Route tells how to reach a port. The zero Route reaches the local one. Routes are comparable.
type Route struct {
	path   mad.Path
	key    mad.Key
	lid    mad.LID
	viaLID bool
}

// Directed returns the route that leaves by the given ports in turn, starting with the local port.
func Directed(ports ...mad.PortNumber) Route { return Along(mad.NewPath(ports...)) }

// Along returns the directed route that follows path.
func Along(path mad.Path) Route { return Route{path: path} }

// ToLID returns the route that follows the forwarding tables to lid.
func ToLID(lid mad.LID) Route { return Route{lid: lid, viaLID: true} }

// Then returns the route that goes on through a port of the switch that r reaches.
// After [ToLID] the result is LID routed first and directed from there on.
func (r Route) Then(port mad.PortNumber) Route {
	r.path, r.key = r.path.Then(port), 0
	return r
}

// WithKey returns r with an M_Key that is tried before the client's own.
func (r Route) WithKey(key mad.Key) Route {
	r.key = key
	return r
}

// String gives "LID 5", "path 0,1,5", or both.
func (r Route) String() string {
	switch {
	case !r.viaLID:
		return "path " + r.path.String()
	case r.path.Len() == 0:
		return "LID " + r.lid.String()
	}
	return "LID " + r.lid.String() + " then path " + r.path.String()
}

func (r Route) class() mad.Class {
	if r.viaLID && r.path.Len() == 0 {
		return mad.ClassSMP
	}
	return mad.ClassSMPDirected
}

func (r Route) address() umad.Address {
	if r.viaLID {
		return umad.Address{LID: r.lid}
	}
	return umad.Address{LID: mad.PermissiveLID}
}
