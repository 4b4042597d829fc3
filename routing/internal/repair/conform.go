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
		column, atHosts := reader.Column(lid), false
		if isLegal(g, column, allowed) {
			continue
		}
		guide.Column(fresh, lid)
		for _, s := range conformColumn(g, column, fresh, allowed) {
			g.Row(tables, s)[lid] = column[s]
			atHosts = atHosts || g.Hosts[s] > 0
		}
		if atHosts && g.Ends[owner].Host {
			disturbed++
		}
	}
	return disturbed, nil
}

func isLegal(g *graph.Graph, column []byte, allowed *flow.Turns) bool {
	for s := range int32(g.Len()) {
		if _, legal := turn(g, column, s, allowed); !legal {
			return false
		}
	}
	return true
}

// conformColumn replaces entries of a column with fresh ones until all turns are allowed, and returns their switches.
func conformColumn(g *graph.Graph, column, fresh []byte, allowed *flow.Turns) (changed []int32) {
	for before := -1; len(changed) > before; {
		before = len(changed)
		for s := range int32(g.Len()) {
			next, legal := turn(g, column, s, allowed)
			if legal {
				continue
			}
			culprit := s
			if column[s] == fresh[s] {
				culprit = next
			}
			if column[culprit] != fresh[culprit] {
				column[culprit], changed = fresh[culprit], append(changed, culprit)
			}
		}
	}
	return changed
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
