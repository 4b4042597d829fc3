package testfabric

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Configure brings the fabric up without a packet, for tests that need one that works and no manager.
// End ports without a LID get one, routes are shortest paths with no care for credit loops,
// every link is Active, and the ports take manager for their master.
func (f *Fabric) Configure(manager *topology.Port) {
	f.mu.Lock()
	defer f.mu.Unlock()
	top := f.assignLIDs()
	master := f.port(manager).end().info.LID
	for i := range f.nodes {
		n := &f.nodes[i]
		if n.isSwitch() {
			n.lft, n.switchInfo.LinearFDBTop, n.switchInfo.PortStateChange = nil, top, false
			n.growLFT(int(top) + 1)
		}
		for j := range n.ports {
			n.ports[j].activate(master)
		}
	}
	trunks := make([][]trunk, len(f.nodes))
	for p := range f.endPorts() {
		for _, far := range p.neighbours() {
			if own := &trunks[p.node.source.Index()]; p.number == 0 && far.endPort == nil {
				*own = append(*own, trunk{int32(far.node.source.Index()), far.number})
			}
		}
	}
	for i := range f.nodes {
		if f.nodes[i].isSwitch() {
			f.routeTowards(i, trunks)
		}
	}
}

// trunk is the far end of a link between switches.
type trunk struct {
	node int32
	port mad.PortNumber
}

func (f *Fabric) assignLIDs() (top mad.LID) {
	var taken [1 << 16]bool
	for p := range f.endPorts() {
		for i := 0; p.info.LID != 0 && i < p.info.LMC.Count(); i++ {
			lid := p.info.LID + mad.LID(i)
			taken[lid], top = true, max(top, lid)
		}
	}
	next := mad.LID(1)
	for p := range f.endPorts() {
		for taken[next] && next.IsUnicast() {
			next++
		}
		if p.info.LID == 0 && p.info.State != mad.PortDown && next.IsUnicast() {
			p.info.LID, p.info.LMC, taken[next], top = next, 0, true, max(top, next)
		}
	}
	return top
}

func (p *port) activate(master mad.LID) {
	if p.info.State == mad.PortDown {
		return
	}
	p.info.State, p.unseen = mad.PortActive, false
	if p.endPort != nil {
		p.info.MasterSMLID = master
	}
	if far := p.far(); far != nil {
		p.info.NeighborMTU, p.info.OperationalVLs = min(p.info.MTUCap, far.info.MTUCap), min(p.info.VLCap, far.info.VLCap)
	}
	p.tellKernel(false)
}

// routeTowards routes the LIDs of a switch and of its hosts, by a breadth-first search from it.
func (f *Fabric) routeTowards(index int, trunks [][]trunk) {
	target := &f.nodes[index]
	var lids []mad.LID
	claim := func(end *port, exit mad.PortNumber) {
		for i := 0; end.info.LID != 0 && i < end.info.LMC.Count(); i++ {
			lid := end.info.LID + mad.LID(i)
			target.lft[lid], lids = byte(exit), append(lids, lid)
		}
	}
	claim(&target.ports[0], 0)
	for _, far := range target.ports[0].neighbours() {
		if far.endPort != nil {
			claim(far, far.peer.number)
		}
	}
	seen := make([]bool, len(f.nodes))
	seen[index] = true
	queue := []int32{int32(index)}
	for i := 0; i < len(queue); i++ {
		for _, far := range trunks[queue[i]] {
			if seen[far.node] {
				continue
			}
			seen[far.node], queue = true, append(queue, far.node)
			lft := f.nodes[far.node].lft
			for _, lid := range lids {
				lft[lid] = byte(far.port)
			}
		}
	}
}
