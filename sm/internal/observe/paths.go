package observe

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// endsOf returns the ports of a node that can be end ports.
func endsOf(node *topology.Node) []topology.Port {
	if node.IsSwitch() {
		return node.Ports[:1]
	}
	return node.Ports[1:]
}

// extends reports whether path is from followed by one more hop, without making that path.
func extends(path, from mad.Path, exit mad.PortNumber) bool {
	hops := from.Len()
	if path.Len() != hops+1 || path.Port(hops) != exit {
		return false
	}
	for hop := range hops {
		if path.Port(hop) != from.Port(hop) {
			return false
		}
	}
	return true
}

// shortestWays returns, nearest first, the port that leads to each end port. It crosses a silent switch only if it must.
func shortestWays(fabric *topology.Fabric, silent func(*topology.Port) bool) (ways []*topology.Port) {
	local := fabric.Local
	seen := make([]bool, len(fabric.Nodes()))
	seen[local.Node.Index()] = true
	ways = slices.Grow(ways, len(seen))
	for next, postponed := []*topology.Port{local}, []*topology.Port(nil); len(next)+len(postponed) > 0; next = next[1:] {
		if len(next) == 0 {
			next, postponed = postponed, nil
		}
		exits := ports.Served(next[0])
		for i := range exits {
			far := exits[i].Peer
			switch {
			case far == nil || far == local:
			case !far.Node.IsSwitch():
				ways = append(ways, &exits[i])
			case !seen[far.Node.Index()]:
				seen[far.Node.Index()], ways = true, append(ways, &exits[i])
				if silent(far) {
					postponed = append(postponed, far.EndPort())
				} else {
					next = append(next, far.EndPort())
				}
			}
		}
	}
	return ways
}

// isReachedWithout reports whether cables lead to a port's switch without the one in that port.
func isReachedWithout(fabric *topology.Fabric, port *topology.Port) bool {
	seen := make([]bool, len(fabric.Nodes()))
	for next := []*topology.Port{fabric.Local}; len(next) > 0; next = next[1:] {
		exits := ports.Served(next[0])
		for i := range exits {
			far := exits[i].Peer
			if far != nil && far != port && far.Node.IsSwitch() && !seen[far.Node.Index()] {
				seen[far.Node.Index()], next = true, append(next, far.EndPort())
			}
		}
	}
	return seen[port.Node.Index()]
}
