package master

import (
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// rivalWatch notices that another master has been at a switch during this term, by the switch's
// MasterSMLID. Hosts do not count, or a tenant could put the policy in doubt.
type rivalWatch struct {
	core *Core
	// watching is off while the whole fabric is being read, after which all switches are looked at together.
	watching bool
	// named holds the master that each switch named last. Those that are missing may name the predecessor.
	named       map[mad.GUID]mad.LID
	predecessor mad.LID
	// found is set until the term has acted on it, and met until the multicast trees have been inherited.
	found, met bool
	// masters holds the LIDs of those that have been found.
	masters []mad.LID

	// seenByElection is set if the election has seen another master since all switches were last looked at.
	seenByElection atomic.Bool
	// nearest is the master that the switch next to the manager named when it was last looked at.
	nearest atomic.Uint32
}

func newRivalWatch(c *Core) *rivalWatch { return &rivalWatch{core: c, named: map[mad.GUID]mad.LID{}} }

func (w *rivalWatch) begin(predecessor mad.LID) {
	if len(w.named) == 0 {
		w.predecessor = predecessor
		w.nearest.Store(uint32(w.nearestEnd().Info.MasterSMLID))
	}
	w.watching = true
}

func (w *rivalWatch) stop() { w.watching = false }

func (w *rivalWatch) nearestEnd() *topology.Port {
	local := w.core.observer.Local()
	if local.Peer != nil {
		return local.Peer.EndPort()
	}
	return local
}

func (w *rivalWatch) lookAt(end *topology.Port) {
	c, master := w.core, end.Info.MasterSMLID
	if !w.watching || !c.observer.Current(end) {
		return
	}
	if end == w.nearestEnd() {
		w.nearest.Store(uint32(master))
	}
	if !end.Node.IsSwitch() {
		return
	}
	expected, known := w.named[end.GUID]
	if !known {
		expected = w.predecessor
	}
	own := c.observer.Local().LID()
	if addresses := c.all.State().Addresses; addresses != nil {
		own = addresses.Master
	}
	if master != 0 && master != own && master != expected && ports.InUse(end) {
		w.find(master)
	}
	w.named[end.GUID] = master
}

func (w *rivalWatch) find(master mad.LID) {
	if master != 0 && !slices.Contains(w.masters, master) {
		w.masters = append(w.masters, master)
	}
	if w.core.Rewrite == nil {
		w.found, w.met = true, true
	}
}

func (w *rivalWatch) lookAtAll() {
	seen := w.seenByElection.Swap(false)
	// The predecessor may have gone on as master of a part that was cut off, and has come back during the takeover.
	if w.predecessor != 0 && w.predecessor != w.core.observer.Local().LID() && w.hasDetachedPart() {
		w.find(w.predecessor)
	}
	for end := range w.core.observer.Switches() {
		w.lookAt(end)
		// After a merge both masters may have had one LID.
		if seen && !w.core.kinds.Ports.Claimed(end) && ports.InUse(end) {
			w.find(end.Info.MasterSMLID)
		}
	}
	w.predecessor = 0
}

// hasDetachedPart reports whether there is a switch in use to which no Active cables lead.
func (w *rivalWatch) hasDetachedPart() bool {
	queue := []*topology.Node{w.nearestEnd().Node}
	joined := map[*topology.Node]bool{queue[0]: true}
	for i := 0; i < len(queue); i++ {
		for port, peer := range queue[i].Links() {
			if peer.Node.IsSwitch() && !joined[peer.Node] && ports.IsActive(port) {
				joined[peer.Node], queue = true, append(queue, peer.Node)
			}
		}
	}
	for end := range w.core.observer.Switches() {
		if !joined[end.Node] && ports.InUse(end) {
			return true
		}
	}
	return false
}

func (w *rivalWatch) takeMet() bool {
	met := w.met
	w.met = false
	return met
}

// takeMasters returns the ports of the masters that have been found.
func (w *rivalWatch) takeMasters() (found []mad.GUID) {
	for _, lid := range w.masters {
		found = append(found, w.core.Archive.MasterAt(lid))
	}
	w.masters = nil
	return found
}
