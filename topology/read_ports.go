package topology

import (
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// This file reads "ibnetdiscover -p":
//
//	SW     2  7 0x000b8cffff004939 4x DDR - CA   120  1 0x003048ffffcb285d ( 'leaf' - 'devel08 HCA-1' )
//	SW     2  5 0x000b8cffff004939 4x SDR                                    'leaf'

const rowSeparator = "' - '"

var rowKinds = map[string]mad.NodeType{"SW": mad.NodeSwitch, "CA": mad.NodeCA, "RT": mad.NodeRouter}

func isPortsLine(line string) bool {
	c := cursor{rest: line}
	return rowKinds[c.word()] != 0 && c.run(isDigit) != "" && c.run(isDigit) != "" && c.accept("0x")
}

func parseRowEnd(c *cursor) (end rowEnd, lid mad.LID) {
	word := c.word()
	end.kind = rowKinds[word]
	if end.kind == 0 {
		c.want("SW, CA or RT", word)
	}
	lid = c.lid()
	end.number = c.portNumber()
	end.guid = c.guid()
	return end, lid
}

// parsePortsLine leaves in the description all between the outer quotes: one name, or two and a rowSeparator.
func parsePortsLine(c *cursor, line int) (*portRow, bool) {
	if !isPortsLine(c.rest) {
		return nil, false
	}
	row := &portRow{line: line}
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
	c.rest, row.description = "", names
	if !closed || row.isCabled() && !strings.Contains(names, rowSeparator) {
		c.want("the end of the description", "")
	}
	return row, true
}

func parsePorts(file *textfile.File) (*Fabric, error) {
	rows, err := readRows(file, parsePortsLine)
	if err != nil {
		return nil, err
	}
	names := make(map[rowEnd]string, len(rows))
	for _, row := range rows {
		names[row.rowEnd] = row.description
	}
	for _, row := range rows {
		if row.isCabled() {
			row.description = firstName(row.description, names[row.peer])
		}
	}
	d, nodes := newDraft(file), groupRows(rows)
	if err := d.buildFromRows(nodes); err != nil {
		return nil, err
	}
	if last := rows[len(rows)-1]; stopsEarly(nodes, last) {
		return nil, d.cutShort(last.line, "the switch's lower ports are missing")
	}
	return d.fabric, nil
}

// stopsEarly notices a cut that leaves every cable with both ends. A switch's ports are listed
// downwards to 1, unless those with no cable were filtered out, as other switches then show.
func stopsEarly(nodes [][]*portRow, last *portRow) bool {
	early := false
	for _, rows := range nodes {
		if rows[0].kind != mad.NodeSwitch || slices.ContainsFunc(rows, func(row *portRow) bool { return row.number == 1 }) {
			continue
		}
		if rows[0].guid != last.guid {
			return false
		}
		early = true
	}
	return early
}

// firstName returns the first of a row's two names. They may hold the separator
// themselves, so it looks for the split that the peer's row has the other way round.
func firstName(names, peerNames string) string {
	first := strings.Index(names, rowSeparator)
	for at := first; at <= min(len(names)-len(rowSeparator), len(mad.NodeDescription{}.Text)); at++ {
		own := names[:at]
		other, splits := strings.CutPrefix(names[at:], rowSeparator)
		if splits && len(peerNames) == len(names) && peerNames == other+rowSeparator+own {
			return own
		}
	}
	return names[:first]
}
