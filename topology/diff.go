package topology

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
)

// ChangeKind is one way in which two fabrics can differ.
type ChangeKind string

// The kinds of change.
const (
	NodeMissing  ChangeKind = "node missing"
	NodeAdded    ChangeKind = "node added"
	NodeRenamed  ChangeKind = "node renamed"
	LinkMissing  ChangeKind = "link missing"
	LinkAdded    ChangeKind = "link added"
	LinkMoved    ChangeKind = "link moved"
	LinkSlower   ChangeKind = "link slower"
	LinkFaster   ChangeKind = "link faster"
	LinkNarrower ChangeKind = "link narrower"
	LinkWider    ChangeKind = "link wider"
)

// Change is one difference between two fabrics.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Before and After are the same place in each fabric, or nil where it lacks the node or the link.
	Before *Place `json:"before,omitempty"`
	After  *Place `json:"after,omitempty"`
	// SwappedWith is set on both of two links that have moved to each other's place.
	// It is the port of the later fabric at which the other cable stayed.
	SwappedWith *Port `json:"swapped_with,omitempty"`
}

// Place is a node, or one end of a link. For a link that moved it is the end that stayed.
type Place struct {
	Node *Node
	// Port is nil in a change to a node. Its Peer is the other end of the link.
	Port *Port
}

// DiffOptions adjusts [Diff].
type DiffOptions struct {
	// ByName matches nodes by their descriptions, and not by their GUIDs, so that a replaced device is no
	// change. Letter case counts for nothing. One side may leave out a host's domain, the name of a host's
	// only adapter, and what a managed switch adds to its name. Nodes that share a name match only if their
	// GUIDs do. Aggregation nodes, which no plan lists, are left out.
	ByName bool
}

// Diff lists how after differs from before: first the nodes, then the links, those of missing
// and added nodes included. LIDs are not compared, nor are widths and speeds that one fabric does not know.
//
// Nodes are matched by GUID. If the fabrics have none in common, as with a plan that was
// made before delivery, they are matched as with [DiffOptions.ByName].
//
// A node that discovery could not read is missing too, so report a [*DiscoveryError] with the changes.
func Diff(before, after *Fabric) []Change { return DiffOptions{}.Diff(before, after) }

// Diff is like the function [Diff], with options.
func (o DiffOptions) Diff(before, after *Fabric) []Change {
	d := differ{explained: map[*Port]bool{}}
	if !o.ByName && !isPlan(before) {
		d.twins = matchByGUID(before, after)
	}
	if len(d.twins) == 0 {
		d.twins, d.byName = matchByName(before, after), true
	}
	d.compareNodes(before, after)
	for a, b := range before.Links() {
		if !d.skips(a.Node) && !d.skips(b.Node) {
			d.compareLink(hostFirst(a, b))
		}
	}
	for a, b := range after.Links() {
		if end, _ := hostFirst(a, b); !d.explained[end] && !d.skips(a.Node) && !d.skips(b.Node) {
			d.add(LinkAdded, nil, end)
		}
	}
	d.findSwaps()
	return d.changes
}

func hostFirst(a, b *Port) (first, second *Port) {
	if a.Node.IsSwitch() && !b.Node.IsSwitch() {
		return b, a
	}
	return a, b
}

type differ struct {
	twins     twins
	byName    bool
	explained map[*Port]bool // ports of after whose link is accounted for
	changes   []Change
}

func (d *differ) skips(node *Node) bool { return d.byName && node.IsAggregationNode() }

func (d *differ) compareNodes(before, after *Fabric) {
	for _, node := range before.nodes {
		switch twin := d.twins[node]; {
		case d.skips(node):
		case twin == nil:
			d.changes = append(d.changes, Change{Kind: NodeMissing, Before: &Place{Node: node}})
		case !d.byName && plainText(twin.Description) != plainText(node.Description):
			d.changes = append(d.changes, Change{Kind: NodeRenamed, Before: &Place{Node: node}, After: &Place{Node: twin}})
		}
	}
	for _, node := range after.nodes {
		if d.twins[node] == nil && !d.skips(node) {
			d.changes = append(d.changes, Change{Kind: NodeAdded, After: &Place{Node: node}})
		}
	}
}

func (d *differ) findSwaps() {
	byFormerPeer := map[*Port]*Change{}
	for i := range d.changes {
		if c := &d.changes[i]; c.Kind == LinkMoved {
			byFormerPeer[d.twin(c.Before.Port.Peer)] = c
		}
	}
	for former, c := range byFormerPeer {
		if other := byFormerPeer[c.After.Port.Peer]; other != nil && other.After.Port.Peer == former {
			c.SwappedWith = other.After.Port
		}
	}
}

func (d *differ) twin(port *Port) *Port {
	if node := d.twins[port.Node]; node != nil {
		return node.Port(port.Number)
	}
	return nil
}

func (d *differ) add(kind ChangeKind, before, after *Port) {
	place := func(port *Port) *Place {
		if port == nil {
			return nil
		}
		return &Place{port.Node, port}
	}
	d.changes = append(d.changes, Change{Kind: kind, Before: place(before), After: place(after)})
}

// successor returns the port of after that holds the cable which was at end, or nil.
// Where a switch sees another host, it is not the cable that has moved.
func (d *differ) successor(end *Port) *Port {
	twin := d.twin(end)
	switch {
	case twin == nil || twin.Peer == nil || d.explained[twin]:
		return nil
	case twin.Peer == d.twin(end.Peer) || !end.Node.IsSwitch():
		return twin
	case end.Peer.Node.IsSwitch() && twin.Peer.Node.IsSwitch():
		return twin
	}
	return nil
}

func (d *differ) compareLink(end, other *Port) {
	now := d.successor(end)
	if now == nil {
		if now = d.successor(other); now == nil {
			d.add(LinkMissing, end, nil)
			return
		}
		end = other
	}
	d.explained[now], d.explained[now.Peer] = true, true
	if now.Peer != d.twin(end.Peer) {
		d.add(LinkMoved, end, now)
	}
	compare := func(was, is int, less, more ChangeKind) {
		if was > is && is != 0 {
			d.add(less, end, now)
		} else if is > was && was != 0 {
			d.add(more, end, now)
		}
	}
	compare(linkWidth(end).Lanes(), linkWidth(now).Lanes(), LinkNarrower, LinkWider)
	compare(int(linkSpeed(end)), int(linkSpeed(now)), LinkSlower, LinkFaster)
}

// linkWidth and linkSpeed give the lesser of what the two ends say: old files can disagree.
func linkWidth(port *Port) mad.Width {
	if port.Peer.Width.Lanes() < port.Width.Lanes() {
		return port.Peer.Width
	}
	return port.Width
}

func linkSpeed(port *Port) mad.Speed { return min(port.Speed, port.Peer.Speed) }

// String describes the change in one line. It is safe to print.
func (c Change) String() string {
	place := c.Before
	if place == nil {
		place = c.After
	}
	switch both := c.Before != nil && c.After != nil; {
	case place == nil:
		return string(c.Kind)
	case place.Port == nil && both:
		return fmt.Sprintf("%s: %v is now %q", c.Kind, place.Node, c.After.Node.Description)
	case place.Port == nil:
		return fmt.Sprintf("%s: %v", c.Kind, place.Node)
	case c.Kind == LinkMoved && both && c.SwappedWith != nil:
		return fmt.Sprintf("%s: %v is swapped with %v: it was cabled to %v, and is now to %v",
			c.Kind, c.After.Port, c.SwappedWith, c.SwappedWith.Peer, c.After.Port.Peer)
	case c.Kind == LinkMoved && both:
		return fmt.Sprintf("%s: %v was cabled to %v, and is now to %v", c.Kind, place.Port, place.Port.Peer, c.After.Port.Peer)
	case both:
		was, is := c.Before.Port, c.After.Port
		return fmt.Sprintf("%s: %v to %v was %v %v, and is now %v %v", c.Kind, is, is.Peer, linkWidth(was), linkSpeed(was), linkWidth(is), linkSpeed(is))
	}
	return fmt.Sprintf("%s: %v to %v", c.Kind, place.Port, place.Port.Peer)
}

// MarshalJSON writes the "node" or else the link: its "port", "peer", "width", "speed" and "rate_gbps".
func (p *Place) MarshalJSON() ([]byte, error) {
	type place struct {
		Node  *Node     `json:"node,omitempty"`
		Port  *Port     `json:"port,omitempty"`
		Peer  *Port     `json:"peer,omitempty"`
		Width mad.Width `json:"width,omitzero"`
		Speed mad.Speed `json:"speed,omitzero"`
		Gbps  float64   `json:"rate_gbps,omitzero"`
	}
	if p.Port == nil {
		return marshalText(place{Node: p.Node})
	}
	return marshalText(place{Port: p.Port, Peer: p.Port.Peer, Width: p.Port.Width, Speed: p.Port.Speed, Gbps: p.Port.Rate().Gbps()})
}
