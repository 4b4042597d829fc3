package routing

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// WithVirtualPorts returns the tables with routes to the LIDs that virtual ports have to themselves. Each is forwarded
// like the base LID of its physical port, so it closes no loop. It returns t if the Fabric has no such LID.
//
// The result is for writing to the switches. Verify and repair t.
func (t *Tables) WithVirtualPorts() *Tables {
	old, top := t.graph, t.graph.Top
	owners := map[mad.LID]int32{}
	for i := range old.Ends {
		for virtual := range old.Ends[i].Port.VirtualPorts() {
			lid := virtual.OwnLID()
			if _, taken := owners[lid]; lid != 0 && !taken && (int(lid) >= len(old.Owner) || old.Owner[lid] == graph.None) {
				owners[lid], top = int32(i), max(top, lid)
			}
		}
	}
	if len(owners) == 0 {
		return t
	}
	g := new(*old)
	g.Top, g.Owner = top, slices.Repeat([]int32{graph.None}, (int(top)/graph.Block+1)*graph.Block)
	copy(g.Owner, old.Owner)
	copies := make([][2]mad.LID, 0, len(owners))
	for lid, owner := range owners {
		g.Owner[lid], copies = owner, append(copies, [2]mad.LID{lid, mad.LID(g.Ends[owner].LID)})
	}
	extended := blankTables(g)
	for s := range int32(g.Len()) {
		row := g.Row(extended.entries, s)
		copy(row, old.Row(t.entries, s))
		for _, pair := range copies {
			row[pair[0]] = row[pair[1]]
		}
	}
	return extended
}
