package topology

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/filekind"
	"github.com/ibkit/ibkit/internal/textfile"
)

// ParseError is a mistake in a file. All packages share the type, which has these fields:
//
//	File         string // the path, or the Name of a reader that has that method; otherwise ""
//	Line, Column int    // from 1, or 0 if the mistake has no such place
//	Err          error  // the cause, which Unwrap returns
type ParseError = textfile.Error

// The limits bound the memory that a file can claim. A subnet has at most 49,151 LIDs,
// and the largest built-in one has 48,896 nodes and 339,712 ports.
const (
	maxFileSize  = 256 << 20
	maxFileNodes = 1 << 17
	maxFilePorts = 1 << 20
	// maxFileSwitches bounds what routing takes, which grows with their square. That subnet has 3,840.
	maxFileSwitches = 12 << 10
	// maxDescriptionSize leaves room for names from a map. A node's own has at most 64 bytes.
	maxDescriptionSize = 1 << 10
	// maxNodeSize bounds one node's text in a snapshot, which is decoded as a whole.
	maxNodeSize = 1 << 20
)

// Load returns the built-in fabric of that name (see [ShapeNames]), or else reads the file
// at that path with [ReadFile]. Write "./ft2-64" for a file that has a built-in name.
func Load(nameOrPath string) (*Fabric, error) {
	if slices.Contains(ShapeNames(), nameOrPath) {
		return Generate(Named(nameOrPath), GenerateOptions{})
	}
	fabric, err := ReadFile(nameOrPath)
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(nameOrPath, `./\`) {
		return nil, fmt.Errorf("%w, and it is not a built-in fabric: %s", err, strings.Join(ShapeNames(), ", "))
	}
	return fabric, err
}

// ReadFile is [Read] for the file at path. One whose name ends in ".csv" must be a cabling plan.
func ReadFile(path string) (*Fabric, error) {
	if strings.EqualFold(filepath.Ext(path), ".csv") {
		return ReadPlanFile(path)
	}
	file, err := textfile.Open(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(file)
}

// Read reads a fabric in any [Format], or from the output of iblinkinfo, or from the list of
// links that OpenSM and ibdiagnet write (opensm-subnet.lst, ibdiagnet2.lst), or from a
// cabling plan (see [ReadPlan]). It tells them by their content, and skips text that is no part of
// the format, such as a login banner.
//
// A file that was cut short is a [*ParseError], since every cable must be listed at both of
// its ends. Only ibdiagnet's list names each once, so a cut between its lines goes unnoticed.
func Read(r io.Reader) (*Fabric, error) {
	file, err := textfile.Read(r, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(file)
}

func parse(file *textfile.File) (*Fabric, error) {
	offset, snapshot := 0, strings.Contains(file.Text, `"`+snapshotFormat+`"`)
	for line := range strings.Lines(file.Text) {
		switch {
		case snapshot && opensObject(line):
			return parseSnapshot(file, offset)
		case isRecordHeader(line):
			return parseRecords(file)
		case isPortsLine(line):
			return parsePorts(file)
		case isLinkInfoLine(line):
			return parseLinkInfo(file)
		case isLinkListLine(line):
			return parseLinkList(file)
		}
		offset += len(line)
	}
	if _, _, headerLine := findPlanHeader(file.Text); headerLine > 0 && len(file.Text) <= maxPlanSize && filekind.Of(file.Text) == "" {
		return parsePlan(file)
	}
	return nil, file.Errorf(lastLine(file), 0, "no node found: %s", explainNoNodes(file.Text))
}

func explainNoNodes(text string) string {
	const want = "want the output of ibnetdiscover or iblinkinfo, opensm-subnet.lst, ibdiagnet's .lst file, an ibsim net file, a JSON snapshot or a cabling plan"
	kind := filekind.Of(text)
	switch {
	case strings.TrimSpace(text) == "":
		return "the file is empty"
	case kind == filekind.Topology || strings.Contains(text, "# Topology file"):
		return "is the file cut short?"
	case kind == "":
		return "the format is unknown; " + want
	}
	return "this is " + kind + ", which is not read as a fabric; " + want
}

// opensObject tells the start of JSON from a banner's decoration.
func opensObject(line string) bool {
	c := cursor{rest: strings.TrimSpace(line)}
	return c.accept("{") && (c.atEnd() || c.accept(`"`))
}

func lastLine(file *textfile.File) int {
	return strings.Count(strings.TrimRight(file.Text, "\n"), "\n") + 1
}
