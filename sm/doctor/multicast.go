package doctor

import (
	"context"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// fetchMulticast reads the multicast trees. A switch that fails adds what it gave until
// then: its unicast table was asked for just before, so its silence is already a finding.
func fetchMulticast(ctx context.Context, e *examination) (*routing.Multicast, error) {
	var trees routing.Multicast
	var mu sync.Mutex
	switches := slices.Collect(e.fabric.Switches())
	err := e.client.Each(ctx, len(switches), func(i int) {
		readMulticast(ctx, e, switches[i], func(mlid mad.LID, port *topology.Port) {
			mu.Lock()
			defer mu.Unlock()
			trees.Add(mlid, port)
		})
	})
	return &trees, err
}

func readMulticast(ctx context.Context, e *examination, node *topology.Node, add func(mad.LID, *topology.Port)) {
	const portsPerMask = 16
	var table mad.MulticastForwardingTable
	groups, top := int(node.Switch.MulticastFDBCap), node.Switch.MulticastFDBTop
	if top != 0 {
		groups = min(groups, int(top)+1-int(mad.MinMulticastLID))
	}
	for block := 0; block*len(table.Masks) < groups; block++ {
		used := false
		for first := 0; first < len(node.Ports); first += portsPerMask {
			if e.client.Get(ctx, node.Port(0).Route(), mad.MulticastTableModifier(first/portsPerMask, block), &table) != nil {
				return
			}
			for i, mask := range table.Masks {
				group := block*len(table.Masks) + i
				for number := first; mask != 0 && number < len(node.Ports) && group < groups; number, mask = number+1, mask>>1 {
					if mask&1 != 0 {
						add(mad.MinMulticastLID+mad.LID(group), &node.Ports[number])
						used = true
					}
				}
			}
		}
		// With no top, the whole table would take thousands of SMPs. Managers fill it from its start.
		if top == 0 && !used {
			return
		}
	}
}
