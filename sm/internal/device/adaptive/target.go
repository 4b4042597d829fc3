package adaptive

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// none stands for no leaf, no set of ports and no group.
const none = -1

// target is what adaptive routing may do beside one set of static routes. It never changes.
type target struct {
	// err says why it may do nothing.
	err error
	// hosts holds, by LID, the port GUID of the host if all its static ports lie within its groups. Where one is
	// a detour, a packet could go back and forth between a switch that is static and one that is not.
	hosts []mad.GUID
	// leafOf numbers the switch of each such host.
	leafOf   []int32
	switches map[mad.GUID]*choices
}

// choices is one switch's part of a target.
type choices struct {
	row    []byte
	sets   []mad.PortSet
	byLeaf []int32 // an index in sets
	// probes holds the switch's own GUID, and that of the port with the highest LID which the manager reaches through it.
	probes []mad.GUID
}

// newTarget takes the tables without and with the LIDs of virtual ports.
func newTarget(ctx context.Context, tables, forwarding *routing.Tables) *target {
	size, fabric := (int(forwarding.TopLID())/mad.LIDsPerBlock+1)*mad.LIDsPerBlock, tables.Fabric()
	t := &target{hosts: make([]mad.GUID, size), leafOf: slices.Repeat([]int32{none}, size), switches: map[mad.GUID]*choices{}}
	var groups *routing.PortGroups
	groups, t.err = tables.PortGroups(ctx, nil)
	var samples []mad.LID
	if t.err == nil {
		samples = t.listHosts(fabric)
	}
	for node := range fabric.Switches() {
		c := &choices{row: forwarding.Row(node), probes: []mad.GUID{node.Ports[0].GUID}}
		c.row = c.row[:min(len(c.row), int(node.Switch.LinearFDBCap)/blockSize*blockSize)]
		t.switches[node.GUID()] = c
		if t.err == nil && ctx.Err() == nil {
			c.collect(groups, node, samples)
			t.dropDetours(c)
		}
	}
	t.chooseProbes(tables)
	return t
}

// listHosts returns one LID for each leaf.
func (t *target) listHosts(fabric *topology.Fabric) (samples []mad.LID) {
	for node := range fabric.Switches() {
		leaf := int32(len(samples))
		for _, host := range node.Links() {
			if host.Node.IsSwitch() || !host.LID().IsUnicast() {
				continue
			}
			samples = append(samples[:leaf], host.LID())
			for lid := int(host.LID()); lid < min(int(host.LID())+host.LMC().Count(), len(t.hosts)); lid++ {
				t.hosts[lid], t.leafOf[lid] = host.GUID, leaf
			}
			for virtual := range host.VirtualPorts() {
				if lid := virtual.OwnLID(); lid != 0 && t.hosts[lid] == 0 {
					t.hosts[lid], t.leafOf[lid] = host.GUID, leaf
				}
			}
		}
	}
	return samples
}

func (c *choices) collect(groups *routing.PortGroups, node *topology.Node, samples []mad.LID) {
	indexes := map[routing.GroupID]int32{}
	c.byLeaf = slices.Repeat([]int32{none}, len(samples))
	for leaf, lid := range samples {
		id, found := groups.Group(node, lid)
		if !found {
			continue
		}
		if _, known := indexes[id]; !known {
			indexes[id], c.sets = int32(len(c.sets)), append(c.sets, mad.NewPortSet(groups.Ports(node, id)...))
		}
		c.byLeaf[leaf] = indexes[id]
	}
}

func (t *target) dropDetours(c *choices) {
	for lid, exit := range c.row {
		if set := t.setOf(c, lid); set != none && !c.sets[set].Has(mad.PortNumber(exit)) {
			t.hosts[lid] = 0
		}
	}
}

// setOf returns the index of the ports among which a switch may choose for a LID.
func (t *target) setOf(c *choices, lid int) int32 {
	if t.leafOf[lid] == none {
		return none
	}
	return c.byLeaf[t.leafOf[lid]]
}

func (t *target) chooseProbes(tables *routing.Tables) {
	fabric := tables.Fabric()
	index := fabric.Index()
	var path []*topology.Port
	for lid := index.TopLID(); lid > 0; lid-- {
		to := index.ByLID(lid)
		if to == nil || to.LID() != lid {
			continue
		}
		path, _ = tables.Trace(path[:0], fabric.Local, lid) // a part of the way is as good
		for _, exit := range path {
			if c := t.switches[exit.Node.GUID()]; c != nil && len(c.probes) == 1 {
				c.probes = append(c.probes, to.GUID)
			}
		}
	}
}
