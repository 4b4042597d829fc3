package routing

import (
	"errors"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

var (
	// ErrUnreachable is the error for a route that does not arrive.
	ErrUnreachable = errors.New("no route")
	// ErrForwardingLoop is the error for a route that comes back to a switch.
	ErrForwardingLoop = errors.New("forwarding loop")
)

// Trace follows a packet for lid from an end port of the tables' Fabric. It appends to path
// the port by which the packet leaves each node, so each entry stands for one cable, and
// the last one's Peer is a port of the destination. A port reaches its own LIDs by no cable.
//
// With [ErrUnreachable] or [ErrForwardingLoop] it returns the way so far.
// It allocates nothing if path has room.
func (t *Tables) Trace(path []*topology.Port, from *topology.Port, lid mad.LID) ([]*topology.Port, error) {
	start, at := len(path), from
	if !from.Node.IsSwitch() && !answers(from, lid) {
		if from.Peer == nil {
			return path, ErrUnreachable
		}
		path, at = append(path, from), from.Peer
	}
	for at.Node.IsSwitch() {
		node := at.Node
		number := t.Port(node, lid)
		if number == 0 {
			break
		}
		out := node.Port(number)
		if number == mad.NoPort || out == nil || out.Peer == nil {
			return path, ErrUnreachable
		}
		for _, earlier := range path[start:] {
			if earlier == out {
				return path, ErrForwardingLoop
			}
		}
		path, at = append(path, out), out.Peer
	}
	if !answers(at.EndPort(), lid) {
		return path, ErrUnreachable
	}
	return path, nil
}

func answers(port *topology.Port, lid mad.LID) bool {
	base := port.Info.LID
	return base != 0 && lid >= base && int(lid-base) < port.Info.LMC.Count()
}
