package plan

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// Recall makes up the Memo of tables that have none, such as those read from a file.
// It takes the path by which most of a LID's traffic arrives for its main path.
func Recall(ctx context.Context, g *graph.Graph, tables []byte, rule Rule) (*Memo, error) {
	p := &Plan{Input: Input{Graph: g, Rule: rule}, Memo: &Memo{Kind: rule.Kind, paths: make([][maxPathLinks]uint8, g.Stride())}}
	if p.arrange() != nil || g.Len() == 0 {
		// That is no error, since the rule need only suit the new fabric.
		return p.Memo, nil
	}
	width := g.Width()
	return p.Memo, parallel.Each(ctx, g.Stride()/graph.Block, 2, func() func(int) {
		columns, tree, through := make([]byte, graph.Block*width), flow.NewTree(g), make([]int32, g.Len())
		return func(block int) {
			first := block * graph.Block
			kernel.Transpose(columns, width, tables[first:], g.Stride(), width, graph.Block)
			for i, owner := range g.Owner[first:][:graph.Block] {
				if column := columns[i*width:][:width]; owner != graph.None && g.Ends[owner].Host {
					tree.Resolve(column, &g.Ends[owner])
					tree.Flows(column, through)
					p.Memo.paths[first+i] = p.busiestPath(column, through, g.Ends[owner].Switch)
				}
			}
		}
	})
}

// busiestPath climbs from s for as long as one link brings in at least half of what comes down.
func (p *Plan) busiestPath(column []byte, through []int32, s int32) (ports [maxPathLinks]uint8) {
	for step := range ports {
		var (
			main      graph.Link
			most, all int32
		)
		for _, link := range p.order.up(s) {
			if column[link.Peer] != link.PeerPort {
				continue
			}
			all += through[link.Peer]
			if through[link.Peer] > most {
				main, most = link, through[link.Peer]
			}
		}
		if most == 0 || 2*most < all {
			break
		}
		ports[step], s = main.Port, main.Peer
	}
	return ports
}
