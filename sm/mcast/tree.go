package mcast

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// portSet holds the ports of a switch as its table does: 16 for each position.
type portSet [16]uint16

func (s *portSet) add(port mad.PortNumber)      { s[port/16] |= 1 << (port % 16) }
func (s *portSet) has(port mad.PortNumber) bool { return s[port/16]&(1<<(port%16)) != 0 }

// tree is the tree of one MLID. It names switches by GUID, so that it outlives the graph in which it was grown.
type tree struct {
	members []Member
	entries map[mad.GUID]portSet
	// up leads from each switch to the root, which is often beyond the last switch with an entry.
	up   map[mad.GUID]mad.PortNumber
	root mad.GUID
	// central is set if the root was chosen from the centre, rather than inherited.
	central bool
	// inherited is set while entries are another manager's, and the members unknown.
	inherited bool
}

// branch is a switch's part in the tree being grown.
type branch struct {
	ports    portSet
	up       link
	children int
	// child is any one of the children.
	child  int32
	member bool
}

// grower grows one tree, keeping what it can of the old one.
type grower struct {
	*graph
	old  *tree
	mlid mad.LID
	search
	// branches holds the switches that have been joined to the root so far.
	branches map[int32]*branch
}

// grow returns the tree that takes the place of old, for the given members.
func (g *graph) grow(mlid mad.LID, old *tree, members []Member) *tree {
	t := &tree{members: members, root: old.root, central: old.central}
	receivers := map[int32]*portSet{}
	for _, member := range members {
		attachment, ok := g.attachments[member.Port]
		if !ok {
			continue
		}
		if receivers[attachment.at] == nil {
			receivers[attachment.at] = new(portSet)
		}
		if member.Receives {
			receivers[attachment.at].add(attachment.port)
		}
	}
	t.entries = make(map[mad.GUID]portSet, len(receivers))
	for at, ports := range receivers {
		t.entries[g.switches[at].GUID()] = *ports
	}
	if len(receivers) < 2 {
		return t
	}
	targets := slices.SortedFunc(maps.Keys(receivers), g.compare)
	if old.inherited {
		old = g.orient(old, targets)
	}
	w := &grower{graph: g, old: old, mlid: mlid}
	t.central = w.join(targets)
	t.root = g.switches[w.root].GUID()
	for at, ports := range receivers {
		if b := w.branches[at]; b != nil {
			b.ports, b.member = *ports, true
		}
	}
	w.record(t)
	return t
}

// orient finds a root for inherited entries, and the paths to it along cables that both ends forward on.
func (g *graph) orient(old *tree, targets []int32) *tree {
	c := g.centre()
	search := func(root int32) (order []int32, up map[mad.GUID]mad.PortNumber) {
		order, up = []int32{root}, map[mad.GUID]mad.PortNumber{}
		for i := 0; i < len(order); i++ {
			here := old.entries[g.switches[order[i]].GUID()]
			for _, l := range g.links[order[i]] {
				guid := g.switches[l.to].GUID()
				there := old.entries[guid]
				if _, seen := up[guid]; !seen && l.to != root && here.has(l.port) && there.has(l.back) {
					up[guid], order = l.back, append(order, l.to)
				}
			}
		}
		return order, up
	}
	var largest []int32
	for _, target := range targets {
		if len(largest) < 2 {
			largest, _ = search(target)
		}
	}
	root := slices.MinFunc(largest, func(a, b int32) int { return c.totalDistance[a] - c.totalDistance[b] })
	_, up := search(root)
	return &tree{root: g.switches[root].GUID(), up: up, central: slices.Contains(c.roots, root)}
}

// join connects the targets to a root, and reports whether that is a central one.
func (w *grower) join(targets []int32) (central bool) {
	root, ok := w.byGUID[w.old.root]
	if ok {
		complete := w.keep(root, targets)
		if complete && w.isSafe() {
			return w.old.central
		}
	}
	style, roots := w.chooseStyle(targets)
	if !ok || !w.suits(search{root, style}, roots, targets) {
		root = w.chooseRoot(roots)
	}
	w.style = style
	w.keep(root, targets)
	for _, target := range targets {
		w.climb(target)
	}
	return style != alongBackbone
}

// keep starts afresh from root with the old paths that still lead to it, and reports whether all targets have one.
func (w *grower) keep(root int32, targets []int32) (all bool) {
	w.root, w.branches, all = root, map[int32]*branch{root: {}}, true
	var path []link
	for _, target := range targets {
		at := target
		// Recabling can bend the old paths into a loop, so their length is bounded.
		for path = path[:0]; w.branches[at] == nil && len(path) < len(w.old.up); {
			l, ok := w.oldUplink(at)
			if !ok {
				break
			}
			path, at = append(path, l), l.to
		}
		if w.branches[at] == nil {
			all = false
			continue
		}
		at = target
		for _, l := range path {
			w.branches[at], at = &branch{up: l}, l.to
		}
	}
	return all
}

func (w *grower) oldUplink(at int32) (link, bool) {
	port, ok := w.old.up[w.switches[at].GUID()]
	if !ok {
		return link{}, false
	}
	l, ok := w.linkAt(at, port)
	return l, ok && w.style.climbs(l)
}

// suits reports whether root serves the targets as well as a newly chosen one would.
func (w *grower) suits(from search, roots, targets []int32) bool {
	c, distances := w.centre(), w.distancesFrom(from)
	return slices.Contains(roots, from.root) ||
		w.old.central && !slices.ContainsFunc(targets, func(at int32) bool { return distances[at] > c.reach })
}

// chooseRoot picks the one of roots that is next to most of the old tree. Ties spread the groups over them.
func (w *grower) chooseRoot(roots []int32) int32 {
	first := int(w.mlid) % len(roots)
	if len(w.old.up) == 0 {
		return roots[first]
	}
	best, most := roots[first], 0
	for i := range roots {
		root, near := roots[(first+i)%len(roots)], 0
		for _, l := range w.links[root] {
			if guid := w.switches[l.to].GUID(); w.old.up[guid] != 0 || guid == w.old.root {
				near++
			}
		}
		if near > most {
			best, most = root, near
		}
	}
	return best
}

// climb joins a switch to the tree by a shortest path towards the root, if there is one.
func (w *grower) climb(at int32) {
	distances := w.distancesFrom(w.search)
	for distances[at] != unreachable && w.branches[at] == nil {
		l := w.stepUp(at, distances)
		w.branches[at], at = &branch{up: l}, l.to
	}
}

// stepUp prefers the old cable, then one to a switch that is on the tree. The MLID picks among equals.
func (w *grower) stepUp(at int32, distances []uint16) link {
	if l, ok := w.oldUplink(at); ok && distances[l.to] < distances[at] {
		return l
	}
	var closer, joined []link
	for _, l := range w.links[at] {
		if distances[l.to] < distances[at] && w.style.climbs(l) {
			closer = append(closer, l)
			if w.branches[l.to] != nil {
				joined = append(joined, l)
			}
		}
	}
	if joined != nil {
		closer = joined
	}
	return closer[int(w.mlid)%len(closer)]
}

// record writes the branches into t. The switches from the root down to the first fork get no entries, since no packet needs them.
func (w *grower) record(t *tree) {
	t.up = make(map[mad.GUID]mad.PortNumber, len(w.branches))
	for at, b := range w.branches {
		if at != w.root {
			t.up[w.switches[at].GUID()] = b.up.port
			parent := w.branches[b.up.to]
			parent.children, parent.child = parent.children+1, at
		}
	}
	top := w.root
	for b := w.branches[top]; b.children == 1 && !b.member; b = w.branches[top] {
		delete(w.branches, top)
		top = b.child
	}
	for at, b := range w.branches {
		if at != top {
			b.ports.add(b.up.port)
			w.branches[b.up.to].ports.add(b.up.back)
		}
	}
	for at, b := range w.branches {
		t.entries[w.switches[at].GUID()] = b.ports
	}
}
