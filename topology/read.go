package topology

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// ParseError is a mistake in a file. All packages share the type, which has these fields:
//
//	File         string // the path, or the Name of a reader that has that method; otherwise ""
//	Line, Column int    // from 1, or 0 if the mistake has no such place
//	Err          error  // the cause, which Unwrap returns
type ParseError = textfile.Error

const (
	maxFileSize = 256 << 20
	// maxFilePorts bounds the memory that a short file can claim.
	maxFilePorts = 1 << 21
)

// Load returns the built-in fabric of that name (see [ShapeNames]), or else reads the file
// at that path. Write "./ft2-64" for a file that has a built-in name.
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

// ReadFile is [Read] for the file at path.
func ReadFile(path string) (*Fabric, error) {
	file, err := textfile.Open(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(file)
}

// Read reads a fabric in any [Format], which it recognises from the content. It skips
// text that is no part of the format, such as a login banner. Every cable must be
// listed at both of its ends, so a file that was cut short is a [*ParseError].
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
		}
		offset += len(line)
	}
	return nil, file.Errorf(lastLine(file), 0,
		"no node found: want the output of ibnetdiscover, an ibsim net file or a JSON snapshot; is the file cut short?")
}

// opensObject tells the start of JSON from a banner's decoration.
func opensObject(line string) bool {
	c := cursor{rest: strings.TrimSpace(line)}
	return c.accept("{") && (c.atEnd() || c.accept(`"`))
}

func lastLine(file *textfile.File) int {
	return strings.Count(strings.TrimRight(file.Text, "\n"), "\n") + 1
}
