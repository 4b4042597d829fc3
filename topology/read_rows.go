package topology

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// portRow is what a format with a line for each port, and no node GUIDs, says of one.
type portRow struct {
	line int
	rowEnd
	lid   mad.LID
	width mad.Width
	speed mad.Speed
	// peer has no number if the port has no cable.
	peer        rowEnd
	description string
	// heading is the line that opens the node's rows, or 0 in a format that has none.
	heading int
}

// rowEnd names a port by its number and the GUID of its end port.
type rowEnd struct {
	kind   mad.NodeType
	number mad.PortNumber
	guid   mad.GUID
}

func (r *portRow) isCabled() bool { return r.peer.number != 0 }

// readRows collects the rows that parse finds in the lines of a file.
func readRows[Row any](file *textfile.File, parse func(c *cursor, line int) (Row, bool)) ([]Row, error) {
	var rows []Row
	c := new(cursor)
	for number, line := range file.Lines() {
		*c = cursor{rest: line}
		row, isRow := parse(c, number)
		if isRow && len(rows) == maxFilePorts {
			c.fail(fmt.Errorf("the file lists more than %d ports", maxFilePorts))
		}
		if c.err != nil {
			return nil, file.Errorf(number, 0, "%w", c.err)
		}
		if isRow {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// groupRows gathers the rows by node. Where no heading tells, two ports of hosts count as
// one node's if their descriptions agree and their GUIDs count up as their numbers do.
func groupRows(rows []*portRow) [][]*portRow {
	type key struct {
		heading     int
		kind        mad.NodeType
		guid        mad.GUID
		description string
	}
	var nodes [][]*portRow
	places := map[key]int{}
	for _, row := range rows {
		var k key
		switch {
		case row.heading != 0:
			k = key{heading: row.heading}
		case row.kind == mad.NodeSwitch:
			k = key{kind: row.kind, guid: row.guid}
		default:
			k = key{kind: row.kind, guid: row.guid - mad.GUID(row.number), description: row.description}
		}
		place, known := places[k]
		if !known {
			place, nodes = len(nodes), append(nodes, nil)
			places[k] = place
		}
		nodes[place] = append(nodes[place], row)
	}
	return nodes
}

// buildFromRows makes the fabric of the nodes that groupRows returned.
func (d *draft) buildFromRows(nodes [][]*portRow) error {
	for _, rows := range nodes {
		if line, err := d.addRows(rows); err != nil {
			return d.file.Errorf(line, 0, "%w", err)
		}
	}
	return d.finish()
}

// addRows adds a node under the GUID of each of its ports. On a mistake it also returns the line.
func (d *draft) addRows(rows []*portRow) (line int, err error) {
	byNumber := func(a, b *portRow) int { return cmp.Compare(a.number, b.number) }
	lowest, highest := slices.MinFunc(rows, byNumber), slices.MaxFunc(rows, byNumber)
	node, err := d.addNode(lowest.guid.String(), fileNodeInfo(lowest.kind, uint8(highest.number), lowest.guid), rows[0].description)
	if err != nil {
		return lowest.line, err
	}
	for _, row := range rows {
		port := node.Port(row.number)
		name := row.guid.String()
		d.byName[name] = cmp.Or(d.byName[name], node)
		port.EndPort().GUID, port.EndPort().Info.LID = row.guid, row.lid
		if !row.isCabled() {
			continue
		}
		port.Width, port.Speed = row.width, row.speed
		if err := d.addEnd(cableEnd{line: row.line, port: port, peerName: row.peer.guid.String(), peerPort: row.peer.number}); err != nil {
			return row.line, err
		}
	}
	return 0, nil
}
