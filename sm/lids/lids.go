package lids

import (
	"maps"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// Memory holds the base LID that each port had last, by port GUID, whether or not the port is still there.
type Memory map[mad.GUID]mad.LID

// Options adjust [Assign]. The zero value gives each port one LID, and remembers no earlier assignment.
type Options struct {
	// LMC gives each port of a host a range of 2^LMC LIDs, so that several routes can lead to it.
	LMC mad.LMC
	// SwitchLMC also gives such a range to the switches that have an enhanced port 0.
	SwitchLMC bool
	// Memory is the [Plan.Memory] of the assignment before, or LIDs that were stored. Assign does not modify it.
	Memory Memory
	// Present, if it is set, reports whether an end port takes part. The others count as absent.
	Present func(end *topology.Port) bool
}

// Plan gives each end port its LIDs. It never changes. It knows ports by their GUIDs, so it also serves a copy of the fabric.
type Plan struct {
	lmc, switchLMC mad.LMC
	lids           map[mad.GUID]mad.LID
	memory         Memory
}

// Assign chooses the LIDs of a fabric's end ports. The result does not depend on the order in which they were discovered.
//
// A port that may be carrying traffic keeps the LID that it has. If two such ports clash, the one that
// [Options.Memory] names keeps it. Next, ports get back the LIDs that they had before, as after a reboot.
// The LIDs of absent ports are given away only when no others are left. If there are too few even then,
// the local port and the switches are served first.
func Assign(fabric *topology.Fabric, options Options) *Plan {
	p := &Plan{lmc: options.LMC & mad.MaxLMC}
	if options.SwitchLMC {
		p.switchLMC = p.lmc
	}
	requests := make([]request, 0, len(fabric.Nodes()))
	for end := range fabric.EndPorts() {
		if options.Present == nil || options.Present(end) {
			requests = append(requests, request{
				guid: end.GUID, lmc: p.LMC(end), current: end.Info.LID, inUse: ports.InUse(end),
				urgent: end == fabric.Local || end.Node.IsSwitch(),
			})
		}
	}
	granted, memory := allocate(requests, options.Memory)
	p.lids, p.memory = make(map[mad.GUID]mad.LID, len(requests)), memory
	for i, r := range requests {
		p.lids[r.guid] = granted[i]
	}
	return p
}

// LID returns the base LID of an end port, and whether the port took part. The LID is 0 if none was left for it.
func (p *Plan) LID(end *topology.Port) (lid mad.LID, present bool) {
	lid, present = p.lids[end.GUID]
	return lid, present
}

// LMC returns the LMC of an end port.
func (p *Plan) LMC(end *topology.Port) mad.LMC {
	switch {
	case !end.Node.IsSwitch():
		return p.lmc
	case end.Node.Switch.EnhancedPort0:
		return p.switchLMC
	}
	return 0
}

// Memory returns what to pass to the next assignment, and what to store across a restart. Do not modify it.
func (p *Plan) Memory() Memory { return p.memory }

// Equal reports whether other gives the same ports the same LIDs, under the same LMC.
func (p *Plan) Equal(other *Plan) bool {
	return p.lmc == other.lmc && p.switchLMC == other.switchLMC && maps.Equal(p.lids, other.lids)
}

// Apply enters the LIDs in a Fabric value, so that it can be routed before the devices have them. It sends nothing.
// An end port that did not take part is left without a LID.
func (p *Plan) Apply(fabric *topology.Fabric) {
	for end := range fabric.EndPorts() {
		end.Info.LID, end.Info.LMC = p.lids[end.GUID], p.LMC(end)
	}
}
