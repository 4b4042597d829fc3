package routing

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/internal/filekind"
	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// ReadTablesFile is [ReadTables] for the file at path.
func ReadTablesFile(path string, fabric *topology.Fabric) (*Tables, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadTables(file, fabric)
}

// ReadTables reads the output of dump_fts or ibroute, OpenSM's opensm-lfts.dump or opensm.fdbs,
// or ibdiagnet's .fdbs file, as tables of fabric.
// It passes over other text, and over the switches and the LIDs that fabric does not have.
// A mistake, such as a table that was cut short, is a [*topology.ParseError].
func ReadTables(r io.Reader, fabric *topology.Fabric) (*Tables, error) {
	name := textfile.NameOf(r)
	p := &tableReader{tables: NewTables(fabric)}
	for chunk, err := range textfile.Chunks(r, textfile.NoLimit, maxDumpLine) {
		if err != nil {
			return nil, err
		}
		p.beginning = cmp.Or(p.beginning, chunk)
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

// A dump is read as a stream, so only its lines have a limit. OpenSM's for the largest subnet takes over 10 GiB.
const maxDumpLine = 1 << 20

var (
	tableStart = regexp.MustCompile(`(?i)^(?:Unicast\s+lids\s.*?\sguid|\w*dump_ucast_routes:\s*Switch)\s+0x([0-9a-f]{1,16})\b`)
	tableEnd   = regexp.MustCompile(`(?i)^\d+\s+(valid\s+)?m?lids\s+dumped`)
)

type tableReader struct {
	tables *Tables
	line   int
	// beginning is the start of the file, which tells its kind if it is no dump.
	beginning string

	// row is nil for a switch that the fabric lacks.
	row []byte
	// open is the first line of the current table, or 0 between tables.
	open int
	// multicast says that a multicast table is being read.
	multicast bool
	// closed says that the tables of this file have closing lines.
	closed      bool
	found       bool
	unknownGUID mad.GUID

	// A table of an fdbs file has no closing line, but it lists every LID, reachable or not.
	fdbs bool
	// entries counts the entries of the current table, and shortest those of the shortest one before it.
	entries, shortest int
	// lastEntry is the line of the latest entry.
	lastEntry int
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
		return cmp.Or(p.otherKind(), errors.New(`an entry stands outside any table: want a line "Unicast lids ... guid 0x..." above it`))
	case begins("Unicast") && tableStart.MatchString(line), begins("Unicast lids"):
		return p.start(line, false)
	case begins("dump_ucast_routes:"), begins("osm_ucast_mgr_dump_ucast_routes:"):
		return p.start(line, true)
	case begins("PLFT_NUM:") && strings.TrimSpace(line[len("PLFT_NUM:"):]) != "0":
		return errors.New("the switch has several private forwarding tables, which are not supported")
	case begins("Multicast"):
		p.open, p.multicast = 0, true
	case len(line) > 0 && line[0] <= '9' && tableEnd.MatchString(line):
		p.open, p.multicast, p.closed = 0, false, true
	}
	return nil
}

func (p *tableReader) start(line string, fdbs bool) error {
	match := tableStart.FindStringSubmatch(line)
	if match == nil {
		return fmt.Errorf("the heading %s gives no switch GUID", textfile.Quote(line))
	}
	if err := p.unclosed(); err != nil {
		return err
	}
	// The pattern has checked the digits.
	guid, _ := strconv.ParseUint(match[1], 16, 64)
	p.row, p.open, p.multicast = p.tables.RowByGUID(mad.GUID(guid)), p.line, false
	if p.row == nil {
		p.unknownGUID = mad.GUID(guid)
	}
	p.shortest = min(cmp.Or(p.shortest, p.entries), p.entries)
	// The next line holds the captions of the columns.
	p.fdbs, p.entries, p.lastEntry = fdbs, 0, p.line+1
	p.found = p.found || p.row != nil
	return nil
}

func (p *tableReader) entry(line string, whole bool) error {
	lidText, rest := cutWord(line[len("0x"):])
	portText, _ := cutWord(strings.TrimLeft(rest, " \t:"))
	p.entries, p.lastEntry = p.entries+1, p.line
	lid, err := strconv.ParseUint(lidText, 16, 16)
	if err != nil || lid > uint64(mad.MaxUnicastLID) {
		return fmt.Errorf("%s is not a unicast LID", textfile.Quote("0x"+lidText))
	}
	if p.fdbs && portText == "UNREACHABLE" {
		portText = "255"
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
		if c := text[i]; c == ' ' || c == '\t' || c == ':' {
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
	case p.found && p.fdbs && p.entries < p.shortest && p.lastEntry >= p.line:
		return fmt.Errorf("the table that starts on line %d is cut short: it lists %d LIDs, and the others at least %d", p.open, p.entries, p.shortest)
	case p.found:
		return p.unclosed()
	case p.unknownGUID != 0:
		return fmt.Errorf("no table is for a switch of this fabric: the last is for %v", p.unknownGUID)
	case p.tables.graph.Len() > 0:
		return cmp.Or(p.otherKind(), errors.New("no forwarding table found: "+wantedDumps))
	}
	return nil
}

const wantedDumps = "want the output of dump_fts or ibroute, opensm-lfts.dump or an .fdbs file"

// otherKind returns an error if the file has had no table so far, and is of a kind that has a name.
func (p *tableReader) otherKind() error {
	kind := filekind.Of(p.beginning)
	if p.found || p.unknownGUID != 0 || kind == "" || kind == filekind.UnicastTables {
		return nil
	}
	return fmt.Errorf("this is %s, which holds no unicast forwarding table: %s", kind, wantedDumps)
}
