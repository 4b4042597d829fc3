package topology

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ibkit/ibkit/internal/textfile"
)

// maxCurves is how many lines Graphviz can lead around the boxes in a second or so.
const maxCurves = 150

// DOTOptions adjusts [Fabric.WriteDOT].
type DOTOptions struct {
	// EverySwitch gives each switch a box of its own, however large the fabric.
	EverySwitch bool
}

// WriteDOT writes a picture for Graphviz, as in "dot -Tsvg". The hosts of a switch share a box,
// and parallel cables a line. In a tree of more than 48 switches, those with the same place
// share a box too. Lines that hold a cable slower than most are red. Aggregation nodes are left out.
func (f *Fabric) WriteDOT(w io.Writer, options DOTOptions) error {
	p := newPicture(f, options.EverySwitch)
	out := bufio.NewWriter(w)
	layout := `layout=neato, overlap=false, sep="+8"`
	if p.tree {
		p.place()
		layout = "layout=nop"
	}
	if len(p.lines) <= maxCurves {
		layout += ", splines=true"
	}
	fmt.Fprintf(out, "graph fabric {\n\tgraph [%s, outputorder=edgesfirst, fontname=Helvetica, pad=0.2, labelloc=t, label=%s]\n", layout, dotText(p.caption()...))
	fmt.Fprintln(out, "\tnode [shape=box, style=filled, fontname=Helvetica, fontsize=12, color=\"#44546a\"]")
	fmt.Fprintln(out, "\tedge [fontname=Helvetica, fontsize=11]")
	for _, b := range p.boxes {
		style := `fillcolor="#d6e4f5"`
		if b.level < 0 {
			style = `fillcolor="#f3f0e3", style="filled,rounded"`
		} else if len(b.nodes) > 1 {
			style += ", shape=box3d"
		}
		if p.tree {
			style += fmt.Sprintf(`, pos="%.0f,%.0f"`, b.x, -b.y)
		}
		fmt.Fprintf(out, "\tn%d [label=%s, %s]\n", b.id, dotText(b.label...), style)
	}
	for _, l := range p.lines {
		fmt.Fprintf(out, "\tn%d -- n%d [%s]\n", l.upper.id, l.lower.id, strings.Join(p.attributes(l), ", "))
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

func (p *picture) attributes(l *line) (list []string) {
	look := `color="#a3b0c2"`
	// A box of hosts already says how many cables lead to it.
	obvious := l.lower.level < 0 && len(l.cables) == 1 && l.cables[p.usualCable] == len(l.lower.nodes)
	if text := p.lineText(l); !obvious && (text != p.usualLine || l.lower.level < 0) {
		list = append(list, "label="+dotText(text))
		if p.usualLine != "" {
			look = `color="#22324a"` // This makes the line stand out among those with no label.
		}
	}
	for kind := range l.cables {
		if kind.mbps() != 0 && kind.mbps() < p.usualCable.mbps() {
			look = `color="#c62828", fontcolor="#c62828", penwidth=2`
		}
	}
	list = append(list, look)
	if p.tree && l.upper.level != l.lower.level {
		list = append(list, "tailport=e, headport=w")
	}
	return list
}

func (p *picture) caption() []string {
	switches, hosts := 0, 0
	for _, node := range p.fabric.nodes {
		if node.IsSwitch() {
			switches++
		} else if !node.IsAggregationNode() {
			hosts++
		}
	}
	caption := []string{textfile.Count(switches, "switch") + ", " + textfile.Count(hosts, "adapter")}
	if len(p.lines) > 0 {
		caption = append(caption, fmt.Sprintf("Cables run at %v unless marked.", p.usualCable))
	}
	if p.usualLine != "" {
		caption = append(caption, fmt.Sprintf("A line between switches is %s unless marked.", p.usualLine))
	}
	return append(caption, " ")
}

func (p *picture) label(b *box) []string {
	const maxWidth = 36
	names := make([]string, len(b.nodes))
	for i, node := range b.nodes {
		names[i] = cmp.Or(p.names[node], node.HostName(), strings.TrimSpace(node.Description), node.GUID().String())
	}
	if len(names) == 1 {
		return names
	}
	label := []string{textfile.Count(len(names), "switch")}
	if b.level < 0 {
		label[0] = textfile.Count(len(names), "adapter")
	}
	if named := slices.DeleteFunc(slices.Clone(names), factoryPattern.MatchString); b.level < 0 && len(named) > 0 {
		names = named
	}
	text := strings.Join(foldNames(names), " ")
	slices.Sort(names)
	if utf8.RuneCountInString(text) > maxWidth && names[0] != names[len(names)-1] {
		text = names[0] + " … " + names[len(names)-1]
	}
	return append(label, text)
}

// dotText quotes lines so that Graphviz shows them as they are: it acts on backslashes and on entities.
func dotText(lines ...string) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = escaper.Replace(textfile.Printable(line))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}
