package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// assignLIDs gives each port the LIDs that it has in old. The others take the
// first that old does not use, in the order of their GUIDs, with at least the given LMC.
func assignLIDs(fabric, old *topology.Fabric, lmc mad.LMC) error {
	var fresh []*topology.Port
	taken := old.Index()
	for port := range fabric.EndPorts() {
		var known *topology.Port
		if node := old.Node(port.Node.GUID()); node != nil {
			known = node.Port(port.Number)
		}
		if known == nil || !known.LID().IsUnicast() {
			fresh = append(fresh, port)
			continue
		}
		port.Info.LID, port.Info.LMC, lmc = known.LID(), known.LMC(), max(lmc, known.LMC())
	}
	slices.SortFunc(fresh, func(a, b *topology.Port) int {
		return cmp.Or(cmp.Compare(a.Node.GUID(), b.Node.GUID()), cmp.Compare(a.Number, b.Number))
	})
	// Switches have one LID each. They go last, which leaves no gaps between the aligned blocks of the hosts.
	next := 1
	for _, switches := range []bool{false, true} {
		for _, port := range fresh {
			if port.Node.IsSwitch() != switches {
				continue
			}
			port.Info.LMC = lmc
			if switches {
				port.Info.LMC = 0
			}
			count := port.Info.LMC.Count()
			for free := 0; free < count; next++ {
				if next > int(mad.MaxUnicastLID) {
					return fmt.Errorf("no LID is left for %v: a subnet has %d", port, int(mad.MaxUnicastLID))
				}
				free++
				if taken.ByLID(mad.LID(next)) != nil || free == 1 && next%count != 0 {
					free = 0
				}
			}
			port.Info.LID = mad.LID(next - count)
		}
	}
	return nil
}
