package testfabric

import (
	"cmp"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Faults is what happens to packets on the wire. A request and its response each take their chance.
type Faults struct {
	// Loss and Duplication are probabilities, from 0 to 1.
	Loss, Duplication float64
	// Each packet takes Latency and a random part of Jitter to arrive, so Jitter reorders.
	Latency, Jitter time.Duration
	// VL15Buffers is how many SMP requests of one port can be under way before further
	// ones are dropped; 0 means 64. Without a delay, none is ever under way.
	VL15Buffers int
	// LoseTraps loses the traps that devices raise, for good.
	LoseTraps bool
}

func (f *Faults) vl15Buffers() int { return cmp.Or(f.VL15Buffers, 64) }

// SetFaults replaces the faults. Packets under way are not affected.
func (f *Fabric) SetFaults(faults Faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = faults
}

// SetFilter loses each packet that has a route and for which drop returns true; nil ends that.
// The function must not call the fabric, nor keep the packet's Data.
func (f *Fabric) SetFilter(drop func(Packet) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.filter = drop
}

// Tamper makes a node lie: lie may change the Data of each response of the node's agents,
// with [Packet.Encode] for instance. It must not call the fabric. Nil makes the node honest.
func (f *Fabric) Tamper(n *topology.Node, lie func(response Packet)) {
	f.changeNode(n, func(n *node) { n.tamper = lie })
}

// Impersonate gives n the node GUID and the port GUIDs of other. Tests keep naming it by its own.
func (f *Fabric) Impersonate(n, other *topology.Node) {
	f.changeNode(n, func(n *node) {
		model := f.node(other)
		n.info.NodeGUID, n.info.SystemImageGUID = model.info.NodeGUID, model.info.SystemImageGUID
		for i := range min(len(n.ports), len(model.ports)) {
			if n.ports[i].endPort != nil {
				n.ports[i].guid = model.ports[i].end().guidOr(model.info.NodeGUID)
			}
		}
	})
}

func (p *port) guidOr(fallback mad.GUID) mad.GUID {
	if p.endPort == nil {
		return fallback
	}
	return p.guid
}

// Rename changes a node's description, which raises trap 144.
func (f *Fabric) Rename(n *topology.Node, description string) {
	f.changeNode(n, func(n *node) {
		n.description = mad.NewNodeDescription(description)
		for i := range n.ports {
			if p := &n.ports[i]; p.endPort != nil && p.info.CapabilityMask.Has(mad.CapOtherLocalChangesNotice) {
				f.raiseLocalChanges(p, mad.LocalChanges{Other: true, DescriptionChanged: true})
			}
		}
	})
}

// Silence hangs a node. Its links stay up and a switch still forwards by LID, but
// it answers nothing, sends nothing and passes no directed SMP on.
func (f *Fabric) Silence(n *topology.Node) { f.changeNode(n, func(n *node) { n.silent = true }) }

// Revive ends Silence, with the node's settings intact.
func (f *Fabric) Revive(n *topology.Node) { f.changeNode(n, func(n *node) { n.silent = false }) }

// PowerOff takes a node's links down until [Fabric.Reboot].
func (f *Fabric) PowerOff(n *topology.Node) { f.changeNode(n, f.powerOff) }

func (f *Fabric) powerOff(n *node) {
	n.off = true
	for i := range n.ports[1:] {
		f.fail(&n.ports[i+1])
	}
	n.reset()
}

// Reboot powers a node off and on. It forgets all its settings, and its links return in Init.
// Attachments to it stay open.
func (f *Fabric) Reboot(n *topology.Node) {
	f.changeNode(n, func(n *node) {
		f.powerOff(n)
		n.off, n.silent = false, false
		for i := range n.ports[1:] {
			f.train(&n.ports[i+1])
		}
		n.ports[0].unseen = true
	})
}

// Cut pulls the cable at p.
func (f *Fabric) Cut(p *topology.Port) {
	f.changePort(p, func(p *port) {
		p.cut = true
		f.fail(p)
	})
}

// Restore plugs the cable that was cut at p, or at its far end, in again. The link returns in Init.
func (f *Fabric) Restore(p *topology.Port) {
	f.changePort(p, func(p *port) {
		if p.peer != nil && (p.cut || p.peer.cut) {
			p.cut, p.peer.cut = false, false
			f.train(p)
		}
	})
}

// Cable lays a new cable between two ports, and removes those that they had.
func (f *Fabric) Cable(a, b *topology.Port) {
	f.changePort(a, func(a *port) {
		b := f.port(b)
		f.cablesLaid++
		for _, p := range [...]*port{a, b} {
			p.cut = true
			f.fail(p)
			if p.peer != nil {
				p.peer.peer = nil
			}
			f.layCable(p)
			p.peer, p.cut, p.widthLimit, p.speedLimit = nil, false, 0, 0
		}
		a.peer, b.peer = b, a
		f.train(a)
	})
}

// Degrade retrains the link at p at no more than a width and a speed, as a bad cable does. Zero is no limit.
func (f *Fabric) Degrade(p *topology.Port, width mad.Width, speed mad.Speed) {
	f.changePort(p, func(p *port) {
		if p.peer != nil {
			p.peer.widthLimit, p.peer.speedLimit = 0, 0
		}
		p.widthLimit, p.speedLimit = width, speed.Best()
		f.fail(p)
	})
}

// EditPortInfo changes a port behind the manager's back, with no check and no trap.
// Use Cut, not edit, to take a link down.
func (f *Fabric) EditPortInfo(p *topology.Port, edit func(*mad.PortInfo)) {
	f.changePort(p, func(p *port) {
		edit(&p.info)
		p.unseen = true
		p.tellKernel(false)
	})
}

// SetRoute changes one entry of a switch's forwarding table behind the manager's back.
func (f *Fabric) SetRoute(n *topology.Node, lid mad.LID, exit mad.PortNumber) {
	f.changeNode(n, func(n *node) {
		n.growLFT(int(lid) + 1)
		n.lft[lid] = byte(exit)
	})
}

// SetPKeys replaces a port's P_Key table behind the manager's back.
func (f *Fabric) SetPKeys(p *topology.Port, keys ...mad.PKey) {
	f.changePort(p, func(p *port) {
		p.pkeys = make([]mad.PKey, p.pkeyCap())
		copy(p.pkeys, keys)
		p.tellKernel(false)
	})
}

func (f *Fabric) changeNode(n *topology.Node, change func(*node)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f.node(n))
}

func (f *Fabric) changePort(p *topology.Port, change func(*port)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f.port(p))
}
