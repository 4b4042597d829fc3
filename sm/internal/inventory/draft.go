package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// minAbsent is how many absent nodes are remembered in a small fabric. A large one remembers as many as are present.
const minAbsent = 4096

// draft is an Inventory that is being changed.
type draft struct {
	Inventory
	names topology.NameMap
	// touched holds the nodes that have changed. Until there is one, the nodes are shared.
	touched map[mad.GUID]bool
	// reindex is set if more has changed than cables.
	reindex bool
}

// set takes nil to forget a node.
func (d *draft) set(guid mad.GUID, node *Node) {
	if d.touched == nil {
		nodes := make(map[mad.GUID]*Node, len(d.nodes))
		maps.Copy(nodes, d.nodes)
		d.nodes, d.touched = nodes, map[mad.GUID]bool{}
	}
	old := d.nodes[guid]
	d.touched[guid] = true
	d.reindex = d.reindex || old == nil || node == nil || old.Name != node.Name || old.mapped != node.mapped || old.FormerHost != node.FormerHost ||
		old.Gone.IsZero() != node.Gone.IsZero() || !slices.EqualFunc(old.Ports, node.Ports, func(a, b Port) bool { return a.GUID == b.GUID })
	if node == nil {
		delete(d.nodes, guid)
	} else {
		d.nodes[guid] = node
	}
}

// rename applies the name map anew.
func (d *draft) rename() {
	for guid, node := range d.nodes {
		next := *node
		next.name(d.names)
		if next.Name != node.Name || next.mapped != node.mapped {
			d.set(guid, &next)
		}
	}
}

// observe takes in a whole fabric.
func (d *draft) observe(fabric *topology.Fabric, now time.Time) {
	var ports []Port
	for _, seen := range fabric.Nodes() {
		old := d.nodes[seen.GUID()]
		if old == nil || old.Type != seen.Info.NodeType {
			old = &Node{GUID: seen.GUID(), Type: seen.Info.NodeType, Gone: now}
		}
		ports = appendPorts(ports[:0], seen, old, now)
		if !old.Gone.IsZero() || old.Description != seen.Description || !slices.Equal(ports, old.Ports) {
			d.set(old.GUID, d.present(old, seen.Description, slices.Clone(ports)))
		}
	}
	if len(d.nodes) == len(fabric.Nodes()) {
		return
	}
	var absent []*Node
	for guid, node := range d.nodes {
		if fabric.Node(guid) != nil {
			continue
		}
		if node.Gone.IsZero() {
			node = gone(node, now)
			d.set(guid, node)
		}
		absent = append(absent, node)
	}
	slices.SortFunc(absent, func(a, b *Node) int { return b.Gone.Compare(a.Gone) })
	for _, node := range absent[min(len(absent), max(minAbsent, len(fabric.Nodes()))):] {
		d.set(node.GUID, nil)
	}
}

func appendPorts(ports []Port, seen *topology.Node, old *Node, now time.Time) []Port {
	for i := range seen.Ports {
		port := &seen.Ports[i]
		if port.Peer != nil || i == 0 && seen.IsSwitch() {
			ports = append(ports, Port{port.Number, port.GUID, status.PlaceOf(port.Peer), topology.Ability{Width: port.Width, Speed: port.Speed}, time.Time{}})
		} else if was, known := old.Port(port.Number); known {
			ports = append(ports, was.lostAt(now))
		}
	}
	return ports
}

func (p Port) lostAt(now time.Time) Port {
	if p.Lost.IsZero() && p.Number != 0 {
		p.Lost = now
	}
	return p
}

func gone(node *Node, now time.Time) *Node {
	next := *node
	next.Gone, next.Ports = now, make([]Port, len(node.Ports))
	for i, port := range node.Ports {
		next.Ports[i] = port.lostAt(now)
	}
	return &next
}

func (d *draft) present(old *Node, description string, ports []Port) *Node {
	next := *old
	next.Gone, next.Description, next.Ports = time.Time{}, description, ports
	// An adapter that is cabled elsewhere may well have been put into another machine.
	if len(old.Ports) > 0 && len(ports) > 0 && old.Ports[0].Number == ports[0].Number && old.Ports[0].Peer != ports[0].Peer {
		next.Named, next.FormerHost = "", ""
	}
	if host := hostOf(next.Type, description); host != "" {
		switch was := hostOf(next.Type, next.Named); {
		case host == next.FormerHost:
			next.FormerHost = ""
		case host != was && next.FormerHost == "":
			next.FormerHost = was
		}
		next.Named = description
	}
	next.name(d.names)
	return &next
}

func (d *draft) finish() *Inventory {
	for d.reindex {
		d.reindex, d.index = false, newIndex(d.nodes)
		renamed, replaced := d.judgeHosts(d.nodes)
		for _, guid := range renamed {
			next := *d.nodes[guid]
			next.FormerHost = ""
			d.set(guid, &next)
		}
		for _, guid := range replaced {
			d.set(guid, nil)
		}
	}
	return &Inventory{d.nodes, d.index}
}
