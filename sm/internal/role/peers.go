package role

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// directedPaths is how many ways to another manager are kept, besides its LID.
const directedPaths = 3

// peerBook holds the addresses of the other managers. An entry outlives a walk that misses its port.
type peerBook struct {
	mu      sync.Mutex
	entries map[mad.GUID]peerAddress
	local   atomic.Pointer[localPort]
}

// localPort is what a trap says of the port that sends it.
type localPort struct {
	node         mad.NodeType
	capabilities mad.Capabilities
}

type peerAddress struct {
	place  status.Place
	lid    mad.LID
	routes []smp.Route
	// byLID is set if the second route is by LID, and the port is in use.
	byLID bool
}

func (b *peerBook) find(guid mad.GUID) peerAddress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[guid]
}

// at returns the manager's port that was last seen with a LID, or 0 if there is not just one.
func (b *peerBook) at(lid mad.LID) (port mad.GUID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for guid, address := range b.entries {
		if address.lid == lid && port != 0 {
			return 0
		} else if address.lid == lid {
			port = guid
		}
	}
	return port
}

// enter records the managers' ports, and the local one.
func (b *peerBook) enter(local *topology.Port, managers []*topology.Port) (found []election.Found) {
	b.local.Store(&localPort{local.Node.Info.NodeType, local.Info.CapabilityMask})
	for _, end := range managers {
		address := peerAddress{place: status.PlaceOf(end), lid: end.LID(), routes: routesTo(local, end)}
		address.byLID = end.LID().IsUnicast() && local.LID().IsUnicast() && ports.InUse(end)
		found = append(found, election.Found{GUID: end.GUID, Paths: len(address.routes)})
		b.mu.Lock()
		if b.entries == nil {
			b.entries = map[mad.GUID]peerAddress{}
		}
		b.entries[end.GUID] = address
		b.mu.Unlock()
	}
	return found
}

// routesTo returns ways to an end port that share as few cables as they can, so that a lost cable is not taken for a dead manager.
func routesTo(local, end *topology.Port) []smp.Route {
	routes := []smp.Route{end.Route()}
	if end.LID().IsUnicast() && local.LID().IsUnicast() {
		routes = append(routes, smp.ToLID(end.LID()).WithKey(end.Info.MKey))
	}
	used := map[*topology.Port]bool{}
	for range directedPaths {
		path, ok := pathAround(local, end, used)
		if !ok {
			break
		}
		if route := smp.Along(path).WithKey(end.Info.MKey); !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	return routes
}

// pathAround finds the shortest path that takes none of the used cables between switches, and adds its own to them.
func pathAround(local, end *topology.Port, used map[*topology.Port]bool) (mad.Path, bool) {
	entered := map[*topology.Node]*topology.Port{local.Node: nil} // by which port of the node before
	for queue := []*topology.Node{local.Node}; len(queue) > 0; queue = queue[1:] {
		for port, peer := range queue[0].Links() {
			if used[port] || !port.Node.IsSwitch() && port != local {
				continue
			}
			if peer.EndPort() == end {
				var hops []mad.PortNumber
				for ; port != nil; port = entered[port.Node] {
					hops, used[port] = append(hops, port.Number), ports.IsTrunk(port)
				}
				slices.Reverse(hops)
				return mad.NewPath(hops...), true
			}
			if _, seen := entered[peer.Node]; !seen && peer.Node.IsSwitch() {
				entered[peer.Node], queue = port, append(queue, peer.Node)
			}
		}
	}
	return mad.Path{}, false
}
