package topology

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// portRow is one line of "ibnetdiscover -p":
//
//	SW     2  7 0x000b8cffff004939 4x DDR - CA   120  1 0x003048ffffcb285d ( 'leaf' - 'devel08 HCA-1' )
//	SW     2  5 0x000b8cffff004939 4x SDR                                    'leaf'
type portRow struct {
	line int
	rowEnd
	lid   mad.LID
	width mad.Width
	speed mad.Speed
	// peer is zero for a port with no cable.
	peer rowEnd
	// names is the text between the outer quotes: one description, or two and a rowSeparator.
	names string
}

type rowEnd struct {
	kind   mad.NodeType
	number mad.PortNumber
	guid   mad.GUID
}

const rowSeparator = "' - '"

var rowKinds = map[string]mad.NodeType{"SW": mad.NodeSwitch, "CA": mad.NodeCA, "RT": mad.NodeRouter}

func isPortsLine(line string) bool {
	c := cursor{rest: line}
	return rowKinds[c.word()] != 0 && c.run(isDigit) != "" && c.run(isDigit) != "" && c.accept("0x")
}

func parseRowEnd(c *cursor) (end rowEnd, lid mad.LID) {
	word := c.word()
	if end.kind = rowKinds[word]; end.kind == 0 {
		c.want("SW, CA or RT", word)
	}
	lid = c.lid()
	end.number = c.portNumber()
	end.guid = c.guid()
	return end, lid
}

func parseRow(c *cursor) (row portRow) {
	row.rowEnd, row.lid = parseRowEnd(c)
	row.width, row.speed = c.link()
	closing := "'"
	if c.accept("-") {
		row.peer, _ = parseRowEnd(c)
		c.expect("(")
		closing = "' )"
	}
	c.expect("'")
	names, closed := strings.CutSuffix(strings.TrimRight(c.rest, " \t"), closing)
	if c.rest = ""; !closed || row.peer.kind != 0 && !strings.Contains(names, rowSeparator) {
		c.want("the end of the description", "")
	}
	row.names = names
	return row
}

func parsePorts(file *textfile.File) (*Fabric, error) {
	var rows []portRow
	for number, line := range file.Lines() {
		if !isPortsLine(line) {
			continue
		}
		c := &cursor{rest: line}
		row := parseRow(c)
		if c.err != nil {
			return nil, file.Errorf(number, 0, "%w", c.err)
		}
		row.line = number
		rows = append(rows, row)
	}
	d := newDraft(file)
	nodes := groupRows(rows)
	for _, node := range nodes {
		if line, err := d.addRows(node); err != nil {
			return nil, file.Errorf(line, 0, "%w", err)
		}
	}
	if err := d.finish(); err != nil {
		return nil, err
	}
	if last := rows[len(rows)-1]; stopsEarly(nodes, last) {
		return nil, d.cutShort(last.line, "the switch's lower ports are missing")
	}
	return d.fabric, nil
}

// rowNode is the rows of one node.
type rowNode struct {
	description string
	rows        []portRow
}

// stopsEarly notices a cut that leaves every cable with both ends. A switch's ports are listed
// downwards to 1, unless those with no cable were filtered out, as other switches then show.
func stopsEarly(nodes []*rowNode, last portRow) bool {
	early := false
	for _, n := range nodes {
		if n.rows[0].kind != mad.NodeSwitch || slices.ContainsFunc(n.rows, func(row portRow) bool { return row.number == 1 }) {
			continue
		}
		if n.rows[0].guid != last.guid {
			return false
		}
		early = true
	}
	return early
}

// groupRows gathers the rows by node. The format has no node GUIDs, so two ports of
// hosts count as one node's if their descriptions agree and their GUIDs count up
// as their numbers do.
func groupRows(rows []portRow) []*rowNode {
	type key struct {
		kind        mad.NodeType
		guid        mad.GUID
		description string
	}
	names := make(map[rowEnd]string, len(rows))
	for _, row := range rows {
		names[row.rowEnd] = row.names
	}
	var nodes []*rowNode
	byKey := map[key]*rowNode{}
	for _, row := range rows {
		description := row.description(names[row.peer])
		k := key{kind: row.kind, guid: row.guid}
		if row.kind != mad.NodeSwitch {
			k.guid, k.description = row.guid-mad.GUID(row.number), description
		}
		if byKey[k] == nil {
			byKey[k] = &rowNode{description: description}
			nodes = append(nodes, byKey[k])
		}
		byKey[k].rows = append(byKey[k].rows, row)
	}
	return nodes
}

// description returns the first of the row's names. They may hold the separator
// themselves, so it looks for the split that the peer's row has the other way round.
func (r portRow) description(peerNames string) string {
	if r.peer.kind == 0 {
		return r.names
	}
	first := strings.Index(r.names, rowSeparator)
	for at := first; at <= min(len(r.names)-len(rowSeparator), len(mad.NodeDescription{}.Text)); at++ {
		own := r.names[:at]
		if other, ok := strings.CutPrefix(r.names[at:], rowSeparator); ok && peerNames == other+rowSeparator+own {
			return own
		}
	}
	return r.names[:first]
}

// addRows adds a node under the GUID of each of its ports. On a mistake it also returns the line.
func (d *draft) addRows(n *rowNode) (line int, err error) {
	lowest, ports := n.rows[0], mad.PortNumber(0)
	for _, row := range n.rows {
		if ports = max(ports, row.number); row.number < lowest.number {
			lowest = row
		}
	}
	node, err := d.addNode(lowest.guid.String(), fileNodeInfo(lowest.kind, uint8(ports), lowest.guid), n.description)
	if err != nil {
		return lowest.line, err
	}
	for _, row := range n.rows {
		port := node.Port(row.number)
		name := row.guid.String()
		d.byName[name] = cmp.Or(d.byName[name], node)
		port.EndPort().GUID, port.EndPort().Info.LID = row.guid, row.lid
		if row.peer.kind == 0 {
			continue
		}
		port.Width, port.Speed = row.width, row.speed
		if err := d.addEnd(cableEnd{line: row.line, port: port, peerName: row.peer.guid.String(), peerPort: row.peer.number}); err != nil {
			return row.line, err
		}
	}
	return 0, nil
}
