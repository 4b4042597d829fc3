package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// maxBoxes is about as many switches as can be told apart on a page.
const maxBoxes = 48

// picture is a fabric reduced to boxes and lines.
type picture struct {
	fabric *Fabric
	names  map[*Node]string
	// tree is false for a mesh, which Graphviz lays out.
	tree  bool
	boxes []*box
	boxOf map[*Node]*box
	lines []*line
	// usualCable and usualLine are so common that they get no label. The latter is "" unless most lines between switches are alike.
	usualCable cableKind
	usualLine  string
}

// box holds switches of one level, or hosts, whose level is -1.
type box struct {
	id, level int
	nodes     []*Node
	label     []string
	x, y      float64 // of the centre, in points
}

type line struct {
	upper, lower *box
	cables       map[cableKind]int
}

type cableKind struct {
	width mad.Width
	speed mad.Speed
}

func (k cableKind) mbps() int { return k.width.Lanes() * k.speed.LaneMbps() }

func (k cableKind) String() string {
	if k.mbps() == 0 {
		return "an unknown speed"
	}
	return fmt.Sprintf("%v %v", k.width, k.speed)
}

func newPicture(f *Fabric, everySwitch bool) *picture {
	p := &picture{fabric: f, names: f.switchNames(func(string) bool { return true }), boxOf: map[*Node]*box{}}
	tiers, level, tree := f.tiers()
	p.tree = tree
	for height, tier := range tiers {
		slices.SortStableFunc(tier, func(a, b *Node) int { return cmp.Compare(p.names[a], p.names[b]) })
		if everySwitch || !p.tree || len(level) <= maxBoxes {
			for _, node := range tier {
				p.addBox(height, node)
			}
			continue
		}
		// Leaves belong together if spines join them, and other switches if the levels below do.
		for _, pod := range components(tier, func(node *Node) bool { return level[node] <= max(height, 1) }) {
			p.addBox(height, pod...)
		}
	}
	var hosts []*Node
	for _, node := range f.nodes {
		if !node.IsSwitch() && !node.IsAggregationNode() {
			hosts = append(hosts, node)
		}
	}
	p.addHosts(hosts)
	p.addLines()
	for _, b := range p.boxes {
		b.label = p.label(b)
	}
	return p
}

func (p *picture) addBox(level int, nodes ...*Node) {
	b := &box{id: len(p.boxes), level: level, nodes: nodes}
	p.boxes = append(p.boxes, b)
	for _, node := range nodes {
		p.boxOf[node] = b
	}
}

// addHosts puts hosts in one box if they are cabled to the same boxes.
func (p *picture) addHosts(nodes []*Node) {
	var keys []string
	groups := map[string][]*Node{}
	for _, node := range nodes {
		var ids []int
		for _, peer := range node.Links() {
			if b := p.boxOf[peer.Node]; b != nil {
				ids = append(ids, b.id)
			}
		}
		if len(ids) == 0 {
			ids = []int{-1 - node.index}
		}
		slices.Sort(ids)
		key := fmt.Sprint(slices.Compact(ids))
		if groups[key] == nil {
			keys = append(keys, key)
		}
		groups[key] = append(groups[key], node)
	}
	for _, key := range keys {
		p.addBox(-1, groups[key]...)
	}
}

func (p *picture) addLines() {
	byEnds, cables := map[[2]*box]*line{}, map[cableKind]int{}
	for port, peer := range p.fabric.Links() {
		upper, lower := p.boxOf[port.Node], p.boxOf[peer.Node]
		if upper == nil || lower == nil {
			continue
		}
		if cmp.Or(cmp.Compare(upper.level, lower.level), cmp.Compare(lower.id, upper.id)) < 0 {
			upper, lower = lower, upper
		}
		ends := [2]*box{upper, lower}
		if byEnds[ends] == nil {
			byEnds[ends] = &line{upper: upper, lower: lower, cables: map[cableKind]int{}}
			p.lines = append(p.lines, byEnds[ends])
		}
		kind := cableKind{linkWidth(port), linkSpeed(port)}
		byEnds[ends].cables[kind]++
		cables[kind]++
	}
	slices.SortFunc(p.lines, func(a, b *line) int {
		return cmp.Or(cmp.Compare(a.upper.id, b.upper.id), cmp.Compare(a.lower.id, b.lower.id))
	})
	p.usualCable = commonest(cables)
	texts, trunks := map[string]int{}, 0
	for _, l := range p.lines {
		if l.lower.level >= 0 {
			texts[p.lineText(l)]++
			trunks++
		}
	}
	p.usualLine = commonest(texts)
	if 2*texts[p.usualLine] <= trunks {
		p.usualLine = ""
	}
}

// lineText gives "20 cables" or "20 cables, 1 at 1x QDR".
func (p *picture) lineText(l *line) string {
	total := 0
	var others []string
	for kind, n := range l.cables {
		if len(l.cables) == 1 && kind != p.usualCable {
			return fmt.Sprintf("%s at %v", textfile.Count(n, "cable"), kind)
		}
		total += n
		if kind != p.usualCable {
			others = append(others, fmt.Sprintf("%d at %v", n, kind))
		}
	}
	slices.Sort(others)
	return strings.Join(append([]string{textfile.Count(total, "cable")}, others...), ", ")
}

// commonest breaks a tie by how the keys print, so that a picture is always the same.
func commonest[K comparable](counts map[K]int) (best K) {
	if len(counts) == 0 {
		return best
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b K) int {
		return cmp.Or(cmp.Compare(counts[a], counts[b]), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
}
