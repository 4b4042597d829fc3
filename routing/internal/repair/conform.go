package repair

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Conform replaces entries with the guide's until the routes take no turns but the allowed ones, which must hold
// the guide's own. It returns the number of hosts' LIDs for which an entry has changed at a switch with hosts.
func Conform(ctx context.Context, g *graph.Graph, tables []byte, allowed *flow.Turns, guide Guide) (disturbed int, err error) {
	reader, fresh := flow.NewReader(g, tables), make([]byte, g.Width())
	for lid, owner := range g.Owner {
		if owner == graph.None {
			continue
		}
		if lid%graph.Block == 0 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
		column, read, atHosts := reader.Column(lid), false, false
		for changed := true; changed; {
			changed = false
			for s := range int32(g.Len()) {
				next, legal := turn(g, column, s, allowed)
				if legal {
					continue
				}
				if !read {
					guide.Column(fresh, lid)
					read = true
				}
				culprit := s
				if column[s] == fresh[s] {
					culprit = next
				}
				if column[culprit] != fresh[culprit] {
					column[culprit], g.Row(tables, culprit)[lid] = fresh[culprit], fresh[culprit]
					changed, atHosts = true, atHosts || g.Hosts[culprit] > 0
				}
			}
		}
		if atHosts && g.Ends[owner].Host {
			disturbed++
		}
	}
	return disturbed, nil
}

// turn returns the switch to which s forwards, and whether the packet's turn there is allowed.
func turn(g *graph.Graph, column []byte, s int32, allowed *flow.Turns) (next int32, legal bool) {
	channel := g.Channel(s, column[s])
	next = g.Peer[channel]
	if next == graph.None {
		return next, true
	}
	onward := g.Channel(next, column[next])
	return next, g.Peer[onward] == graph.None || allowed.Into(onward).Has(g.PeerPort[channel])
}
