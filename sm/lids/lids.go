package lids

import (
	"maps"
	"slices"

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
	// Previous, if it is set, keeps the LIDs of virtual ports the same. Pods come and go, so Memory does not hold those.
	Previous *Plan
}

// Plan gives each end port its LIDs. It never changes. It knows ports by their GUIDs, so it also serves a copy of the fabric.
type Plan struct {
	lmc, switchLMC mad.LMC
	lids, virtual  map[mad.GUID]mad.LID
	memory         Memory
	// inOrder holds the same as lids, in the order of the fabric's end ports.
	inOrder []grant
}

type grant struct {
	guid mad.GUID
	lid  mad.LID
}

// Assign chooses the LIDs of a fabric's end ports. The result does not depend on the order in which they were discovered.
//
// A port that may be carrying traffic keeps the LID that it has. If two such ports clash, the one that
// [Options.Memory] names keeps it. Next, ports get back the LIDs that they had before, as after a reboot.
// The LIDs of absent ports are given away only when no others are left. If there are too few even then,
// the local port and the switches are served first. Virtual ports that need a LID of their own give way to physical ones.
func Assign(fabric *topology.Fabric, options Options) *Plan {
	p := &Plan{lmc: options.LMC & mad.MaxLMC}
	if options.SwitchLMC {
		p.switchLMC = p.lmc
	}
	requests := make([]request, 0, len(fabric.Nodes()))
	var virtual []request
	for end := range fabric.EndPorts() {
		if options.Present == nil || options.Present(end) {
			requests = append(requests, request{
				guid: end.GUID, lmc: p.LMC(end), current: end.Info.LID, inUse: ports.InUse(end),
				urgent: end == fabric.Local || end.Node.IsSwitch(),
			})
			virtual = appendVirtual(virtual, end)
		}
	}
	memory := options.Memory
	if len(virtual) > 0 {
		memory = maps.Collect(maps.All(memory))
		for _, r := range virtual {
			memory[r.guid] = options.Previous.VirtualLID(r.guid)
		}
	}
	granted, memory := allocate(append(requests, virtual...), memory)
	p.lids, p.memory = make(map[mad.GUID]mad.LID, len(requests)), memory
	p.inOrder = make([]grant, len(requests))
	for i, r := range requests {
		p.lids[r.guid], p.inOrder[i] = granted[i], grant{r.guid, granted[i]}
	}
	p.virtual = make(map[mad.GUID]mad.LID, len(virtual))
	for i, r := range virtual {
		p.virtual[r.guid] = granted[len(requests)+i]
		delete(memory, r.guid)
	}
	return p
}

func appendVirtual(requests []request, end *topology.Port) []request {
	for port := range end.VirtualPorts() {
		if info := &port.Info; info.LIDRequired {
			requests = append(requests, request{guid: info.GUID, current: info.LID, inUse: info.State >= mad.PortArmed, virtual: true})
		}
	}
	return requests
}

// VirtualLID returns the LID of a virtual port that needs its own, or 0. A nil Plan has none.
func (p *Plan) VirtualLID(guid mad.GUID) mad.LID {
	if p == nil {
		return 0
	}
	return p.virtual[guid]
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
	return p.lmc == other.lmc && p.switchLMC == other.switchLMC && maps.Equal(p.lids, other.lids) && maps.Equal(p.virtual, other.virtual)
}

// Apply enters the LIDs in a Fabric value, so that it can be routed before the devices have them. It sends nothing.
// An end port that did not take part is left without a LID.
func (p *Plan) Apply(fabric *topology.Fabric) {
	next := p.inOrder
	for end := range fabric.EndPorts() {
		// A copy has its ports in the same order as a rule, which saves looking them up.
		if len(next) > 0 && next[0].guid == end.GUID {
			end.Info.LID, next = next[0].lid, next[1:]
		} else {
			end.Info.LID = p.lids[end.GUID]
		}
		end.Info.LMC = p.LMC(end)
		if end.Virtual != nil && len(end.Virtual.Ports) > 0 {
			end.Virtual = p.applyVirtual(*end.Virtual)
		}
	}
}

func (p *Plan) applyVirtual(v topology.Virtualization) *topology.Virtualization {
	v.Ports = slices.Clone(v.Ports)
	for i := range v.Ports {
		if port := &v.Ports[i]; port.Duplicate {
			port.Info.LID = 0
		} else if port.Info.LIDRequired {
			port.Info.LID = p.virtual[port.Info.GUID]
		}
	}
	return &v
}
