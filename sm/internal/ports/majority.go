package ports

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// PrefixInUse returns the subnet prefix of most of the end ports in use, or 0 if none is in use.
// A host can say what it likes, so the switches decide if there are any.
func PrefixInUse(ends iter.Seq[*topology.Port]) mad.SubnetPrefix {
	ofSwitches, ofHosts := map[mad.SubnetPrefix]int{}, map[mad.SubnetPrefix]int{}
	for end := range ends {
		switch {
		case !end.LID().IsUnicast() || !InUse(end):
		case end.Node.IsSwitch():
			ofSwitches[end.Info.GIDPrefix]++
		default:
			ofHosts[end.Info.GIDPrefix]++
		}
	}
	return cmp.Or(Commonest(ofSwitches), Commonest(ofHosts))
}

// Commonest returns the value with the highest count, and the lowest such value if there are several.
func Commonest[T cmp.Ordered](counts map[T]int) (winner T) {
	most := 0
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		if counts[value] > most {
			winner, most = value, counts[value]
		}
	}
	return winner
}
