package topology

import (
	"errors"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// linkInfoRow is a port as iblinkinfo prints it. By default a heading names the node, and the
// far end has no GUID. With -l there are no headings, and nothing tells a node's type:
//
//	CA: node3 mlx5_0:
//	      0x0002c90300000011   8  1[  ] ==( 4X 25.78125 Gbps Active/  LinkUp)==>   4  2[  ] "leaf1" ( )
//	0x0002c90300000011 "  node3 mlx5_0"   8  1[  ] ==( 4X 25.78125 Gbps Active/  LinkUp)==>  0x0002c90300000101  4  2[  ] "leaf1" ( )
type linkInfoRow struct {
	portRow
	peerLID         mad.LID
	peerDescription string
}

const linkOpens, linkCloses = "==(", ")==>"

// isLinkInfoLine tells iblinkinfo's rows from the like of them that ibqueryerrors prints after a label.
func isLinkInfoLine(line string) bool {
	c := cursor{rest: line}
	return strings.Contains(line, "] "+linkOpens) && c.run(isDigit) != ""
}

var headingKinds = map[string]mad.NodeType{"Switch": mad.NodeSwitch, "CA": mad.NodeCA, "Router": mad.NodeRouter}

// linkInfoParser remembers the latest heading, as the part of a row that it gives.
type linkInfoParser struct{ node portRow }

// parseHeading reads `Switch: 0x0002c90300000101 leaf1:` or `CA: node3 mlx5_0:`. Early versions have no first colon.
func (p *linkInfoParser) parseHeading(c cursor, line int) {
	node := portRow{heading: line}
	node.kind = headingKinds[c.word()]
	hasColon := c.accept(":")
	if node.kind == mad.NodeSwitch {
		node.guid = c.guid()
	}
	description, closed := strings.CutSuffix(strings.TrimRight(c.rest, " \t"), ":")
	if closed && c.err == nil && (node.kind == mad.NodeSwitch || node.kind != 0 && hasColon) {
		node.description = strings.TrimPrefix(description, " ")
		p.node = node
	}
}

func (p *linkInfoParser) parseLine(c *cursor, line int) (*linkInfoRow, bool) {
	if !isLinkInfoLine(c.rest) {
		ahead := *c
		if headingKinds[ahead.word()] != 0 {
			p.parseHeading(*c, line)
			c.fail(checkDescription(p.node.description))
		}
		return nil, false
	}
	row := &linkInfoRow{portRow: p.node}
	hasGUID := c.peek("0x")
	if hasGUID {
		row.guid = c.guid()
	}
	switch {
	case hasGUID && c.accept(`"`):
		row.portRow = portRow{rowEnd: rowEnd{guid: row.guid}, description: c.until(`"`, isLinkInfoPort)}
	case row.heading == 0 || hasGUID == (row.kind == mad.NodeSwitch):
		c.fail(errors.New("this port belongs to no node: the Switch or CA line above it is missing"))
	}
	row.line = line
	row.lid, row.number = parseLinkInfoPort(c)
	c.expect(linkOpens)
	row.width, row.speed = parseLinkInfoState(c.until(linkCloses, nil))
	row.parsePeer(c)
	return row, true
}

func isLinkInfoPort(c cursor) bool {
	lid, number := c.run(isDigit), c.run(isDigit)
	return lid != "" && number != "" && c.acceptLabel() && c.accept(linkOpens)
}

// parseLinkInfoPort takes a LID, a port's number and its label on a chassis, as in `4 2[ 7]`.
func parseLinkInfoPort(c *cursor) (mad.LID, mad.PortNumber) {
	lid, number := c.lid(), c.portNumber()
	if !c.acceptLabel() {
		c.want(`"[  ]"`, "")
	}
	return lid, number
}

func (c *cursor) acceptLabel() bool {
	opened := c.accept("[")
	c.run(isDigit)
	return opened && c.accept("]")
}

// parseLinkInfoState reads `4X 10.0 Gbps (FDR10) Active/ LinkUp`. What it does not know is zero.
func parseLinkInfoState(text string) (mad.Width, mad.Speed) {
	c := cursor{rest: text}
	width := widthOf(c.word())
	if strings.Contains(text, "(FDR10)") {
		return width, mad.FDR10
	}
	return width, laneSpeeds[c.token()]
}

func (r *linkInfoRow) parsePeer(c *cursor) {
	if c.peek("[") || c.peek(`"`) {
		return // The port is down, or its peer did not answer.
	}
	if r.heading == 0 {
		r.peer.guid = c.guid()
	}
	r.peerLID, r.peer.number = parseLinkInfoPort(c)
	c.expect(`"`)
	r.peerDescription = c.until(`"`, func(after cursor) bool { return after.accept("(") })
	c.until(")", nil)
}

func parseLinkInfo(file *textfile.File) (*Fabric, error) {
	rows, err := readRows(file, new(linkInfoParser).parseLine)
	if err != nil {
		return nil, err
	}
	d, headed := newDraft(file), rows[0].heading != 0
	if i := slices.IndexFunc(rows, func(row *linkInfoRow) bool { return headed != (row.heading != 0) }); i >= 0 {
		return nil, file.Errorf(rows[i].line, 0, "iblinkinfo's other form starts here: does the file hold two scans?")
	}
	if headed {
		err = findPeersByLID(d, rows)
	} else {
		inferNodes(rows)
	}
	ports := make([]*portRow, len(rows))
	for i, row := range rows {
		ports[i] = &row.portRow
	}
	if err == nil {
		err = d.buildFromRows(groupRows(ports))
	}
	if mistake, ok := errors.AsType[*ParseError](err); ok && errors.Is(err, errNotWhole) {
		return nil, file.Errorf(mistake.Line, 0, "%w Or was iblinkinfo told to list only some nodes, as by --switches-only?", mistake.Err)
	}
	if err != nil {
		return nil, err
	}
	return d.fabric, nil
}

// findPeersByLID gives each row its peer's GUID, from the row that describes the same cable
// the other way round. Descriptions stand in for LIDs on a fabric that no manager has configured.
func findPeersByLID(d *draft, rows []*linkInfoRow) error {
	type side struct {
		lid         mad.LID
		number      mad.PortNumber
		description string
	}
	sides := func(row *linkInfoRow) (own, far side) {
		own, far = side{lid: row.lid, number: row.number}, side{lid: row.peerLID, number: row.peer.number}
		if row.lid == 0 || row.peerLID == 0 {
			own.description, far.description = row.description, row.peerDescription
		}
		return own, far
	}
	cabled := slices.DeleteFunc(slices.Clone(rows), func(row *linkInfoRow) bool { return !row.isCabled() })
	byCable := make(map[[2]side]*linkInfoRow, len(cabled))
	for _, row := range cabled {
		own, far := sides(row)
		if twin := byCable[[2]side{own, far}]; twin != nil && twin.guid != row.guid {
			return d.file.Errorf(row.line, 0, `LIDs and names do not tell this cable from that on line %d: use "iblinkinfo -l", which prints the GUIDs of both ends`, twin.line)
		}
		byCable[[2]side{own, far}] = row
	}
	for _, row := range cabled {
		own, far := sides(row)
		back := byCable[[2]side{far, own}]
		if back == nil {
			return d.cutShort(row.line, "port %d leads to port %d of %s, which is not in the file", row.number, far.number, textfile.Quote(row.peerDescription))
		}
		row.peer.guid = back.guid
	}
	return nil
}

// inferNodes supplies what "iblinkinfo -l" leaves out. Only the ports of a switch share a GUID.
// A node's own rows pad its description, and those of its peers do not.
func inferNodes(rows []*linkInfoRow) {
	numbers, shared, descriptions := map[mad.GUID]mad.PortNumber{}, map[mad.GUID]bool{}, map[mad.GUID]string{}
	for _, row := range rows {
		if numbers[row.guid] != 0 && numbers[row.guid] != row.number {
			shared[row.guid] = true
		}
		numbers[row.guid] = row.number
		if checkDescription(row.peerDescription) == nil {
			descriptions[row.peer.guid] = row.peerDescription
		}
	}
	for _, row := range rows {
		row.kind, row.description = mad.NodeCA, strings.TrimLeft(row.description, " \t")
		if shared[row.guid] {
			row.kind = mad.NodeSwitch
		}
		if unpadded := descriptions[row.guid]; strings.TrimLeft(unpadded, " \t") == row.description {
			row.description = unpadded
		}
	}
}
