package routing

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

// Write writes the tables as "dump_fts -n" prints them, which OpenSM's file engine can also load.
func (t *Tables) Write(w io.Writer) error {
	const hex = "0123456789abcdef"
	var text []byte
	for s, node := range t.graph.Switches {
		text = fmt.Appendf(text[:0], "Unicast lids [0x0-0x%x] of switch Lid %d guid 0x%016x (%s):\n  Lid  Out   Destination\n       Port     Info \n",
			uint16(t.TopLID()), uint16(node.Ports[0].LID()), uint64(node.GUID()), textfile.Printable(node.Description))
		count := 0
		for lid, port := range t.graph.Row(t.entries, int32(s)) {
			if port != graph.NoPort {
				text = append(text, '0', 'x', hex[lid>>12], hex[lid>>8&15], hex[lid>>4&15], hex[lid&15],
					' ', '0'+port/100, '0'+port/10%10, '0'+port%10, ' ', '\n')
				count++
			}
		}
		if _, err := w.Write(fmt.Appendf(text, "%d valid lids dumped \n", count)); err != nil {
			return err
		}
	}
	return nil
}

// ReadTablesFile is [ReadTables] for the file at path.
func ReadTablesFile(path string, fabric *topology.Fabric) (*Tables, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadTables(file, fabric)
}

// ReadTables reads the output of dump_fts or ibroute, or OpenSM's opensm-lfts.dump, as tables of fabric.
// It passes over other text, and over the switches and the LIDs that fabric does not have.
// A mistake, such as a table that was cut short, is a [*topology.ParseError].
func ReadTables(r io.Reader, fabric *topology.Fabric) (*Tables, error) {
	name := textfile.NameOf(r)
	p := &tableReader{tables: NewTables(fabric)}
	for chunk, err := range textfile.Chunks(r, maxDumpSize, maxDumpLine) {
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(chunk) {
			if err := p.read(line); err != nil {
				return nil, &textfile.Error{File: name, Line: p.line, Err: err}
			}
		}
	}
	if err := p.finish(); err != nil {
		return nil, &textfile.Error{File: name, Line: max(p.line, 1), Err: err}
	}
	return p.tables, nil
}

// A dump is read as a stream. OpenSM's for 3,840 switches and 48,896 LIDs takes about 14 GiB.
const (
	maxDumpSize = 64 << 30
	maxDumpLine = 1 << 20
)

var (
	tableStart = regexp.MustCompile(`(?i)^Unicast\s+lids\s.*?\sguid\s+0x([0-9a-f]{1,16})\b`)
	tableEnd   = regexp.MustCompile(`(?i)^\d+\s+(valid\s+)?m?lids\s+dumped`)
)

type tableReader struct {
	tables *Tables
	line   int

	row       []byte // nil for a switch that the fabric lacks
	open      int    // the first line of the table in hand, or 0
	multicast bool   // a multicast table is in hand
	closed    bool   // this file's tables have closing lines
	found     bool
	stranger  mad.GUID
}

func (p *tableReader) read(line string) error {
	p.line++
	whole := strings.HasSuffix(line, "\n")
	line = strings.TrimSpace(line)
	begins := func(prefix string) bool {
		return len(line) >= len(prefix) && strings.EqualFold(line[:len(prefix)], prefix)
	}
	switch {
	case begins("0x") && p.open != 0:
		return p.entry(line, whole)
	case begins("0x") && !p.multicast:
		return errors.New(`an entry stands outside any table: want a line "Unicast lids ... guid 0x..." above it`)
	case begins("Unicast lids") || tableStart.MatchString(line):
		return p.start(line)
	case begins("Multicast"):
		p.open, p.multicast = 0, true
	case tableEnd.MatchString(line):
		p.open, p.multicast, p.closed = 0, false, true
	}
	return nil
}

func (p *tableReader) start(line string) error {
	match := tableStart.FindStringSubmatch(line)
	if match == nil {
		return fmt.Errorf("the heading %s gives no switch GUID", textfile.Quote(line))
	}
	if err := p.unclosed(); err != nil {
		return err
	}
	guid, _ := strconv.ParseUint(match[1], 16, 64) // the pattern has checked it
	if p.row, p.open, p.multicast = p.tables.RowByGUID(mad.GUID(guid)), p.line, false; p.row == nil {
		p.stranger = mad.GUID(guid)
	}
	p.found = p.found || p.row != nil
	return nil
}

func (p *tableReader) entry(line string, whole bool) error {
	lidText, rest := cutWord(line[len("0x"):])
	portText, _ := cutWord(strings.TrimLeft(rest, " \t"))
	lid, err := strconv.ParseUint(lidText, 16, 16)
	if err != nil || lid > uint64(mad.MaxUnicastLID) {
		return fmt.Errorf("%s is not a unicast LID", textfile.Quote("0x"+lidText))
	}
	if !whole && len(portText) < len("000") {
		return errors.New("the file is cut short in the middle of an entry")
	}
	port, err := strconv.ParseUint(portText, 10, 8)
	if err != nil {
		return fmt.Errorf("%s is not a port number from 0 to 255", textfile.Quote(portText))
	}
	if int(lid) < len(p.row) {
		p.row[lid] = byte(port)
	}
	return nil
}

func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if c := text[i]; c == ' ' || c == '\t' {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func (p *tableReader) unclosed() error {
	if p.open != 0 && p.closed {
		return fmt.Errorf(`the table that starts on line %d is cut short: it lacks its line "lids dumped"`, p.open)
	}
	return nil
}

func (p *tableReader) finish() error {
	switch {
	case p.found:
		return p.unclosed()
	case p.stranger != 0:
		return fmt.Errorf("no table is for a switch of this fabric: the last is for %v", p.stranger)
	case p.tables.graph.Len() > 0:
		return errors.New("no forwarding table found: want the output of dump_fts or ibroute")
	}
	return nil
}
