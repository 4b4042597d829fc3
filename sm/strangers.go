package sm

import (
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// spotChecks is how many switches a light sweep asks for their master.
const spotChecks = 8

// meetsStrangers reports whether another master has been at a switch during this term.
// Hosts do not count, or a tenant could put the policy in doubt.
func (t *term) meetsStrangers(walked bool) (met bool) {
	fabric := t.known.fabric
	rivalled := walked && t.rivalled.Swap(false)
	for node := range fabric.Switches() {
		end := &node.Ports[0]
		state, master := t.known.port(end), end.Info.MasterSMLID
		expected := state.master
		if !t.settled {
			expected = t.predecessorLID
		}
		// After a merge both masters may have had one LID.
		foreign := master != 0 && master != fabric.Local.LID() && master != expected || rivalled && !state.ours
		met, state.master = met || foreign && inUse(end), master
	}
	return met && t.dry == nil
}

// spotsStrangers asks the next few switches for their master, since one that came and went leaves no
// other sign. While an alarm names a rival it does not look, so as not to fight it sweep for sweep.
func (t *term) spotsStrangers(r *round) bool {
	switches := slices.Collect(r.fabric.Switches())
	if len(t.Snapshot().alarms) > 0 || len(switches) == 0 {
		return false
	}
	sample := make([]*topology.Port, min(spotChecks, len(switches)))
	for i := range sample {
		t.spotted = (t.spotted + 1) % len(switches)
		sample[i] = &switches[t.spotted].Ports[0]
	}
	var spotted atomic.Bool
	each(r, sample, func(end *topology.Port) {
		var info mad.PortInfo
		if r.get(end, 0, &info) == nil && info.MasterSMLID != 0 && info.MasterSMLID != end.Info.MasterSMLID {
			spotted.Store(true)
		}
	})
	return spotted.Load()
}
