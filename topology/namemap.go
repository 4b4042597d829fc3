package topology

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// NameMap gives nodes names by their node GUID. Unmanaged switches need it, since all of
// one model have the same description.
type NameMap map[mad.GUID]string

// ReadNameMapFile is [ReadNameMap] for the file at path.
func ReadNameMapFile(path string) (NameMap, error) {
	file, err := textfile.Open(path, textfile.MaxNameMapSize)
	if err != nil {
		return nil, err
	}
	return parseNameMap(file)
}

// ReadNameMap reads the node name map of OpenSM and infiniband-diags, whose lines are such as
//
//	0x0002c903007b78b0 "rack 3 leaf"  # a comment
//
// Of two lines with one GUID the first counts, as it does there.
func ReadNameMap(r io.Reader) (NameMap, error) {
	file, err := textfile.Read(r, textfile.MaxNameMapSize)
	if err != nil {
		return nil, err
	}
	return parseNameMap(file)
}

func parseNameMap(file *textfile.File) (NameMap, error) {
	names := NameMap{}
	for number, line := range file.Lines() {
		c := &cursor{rest: line}
		if c.atEnd() || c.accept("#") {
			continue
		}
		// The C tools read a number without "0x" as decimal or octal, which nobody means.
		if !strings.HasPrefix(strings.ToLower(c.rest), "0x") {
			c.want(`a GUID that starts with 0x, and a name, as in 0x0002c903007b78b0 "leaf"`, "")
		}
		guid := c.guid()
		if c.rest != "" && !isBlank(c.rest[0]) && c.rest[0] != '"' {
			c.want("a space after the GUID", "")
		}
		var name string
		if c.peek(`"`) {
			name = c.quoted()
		} else {
			name, _, _ = strings.Cut(c.rest, "#")
			name = strings.TrimSpace(name)
		}
		if name == "" {
			c.fail(fmt.Errorf("%v has no name", guid))
		}
		if c.err != nil {
			return nil, file.Errorf(number, 0, "%w", c.err)
		}
		if _, named := names[guid]; !named {
			names[guid] = name
		}
	}
	return names, nil
}

// Apply replaces the description of each node of f that has a name.
func (m NameMap) Apply(f *Fabric) {
	for guid, name := range m {
		if node := f.Node(guid); node != nil {
			node.Description = name
		}
	}
}

// Write writes the map in order of GUID. The format has no escapes, so a double quote
// becomes a single one, and what is not printable a space. Empty names are left out.
// The C tools end a name at "#", even within quotes.
func (m NameMap) Write(w io.Writer) error {
	var text []byte
	for _, guid := range slices.Sorted(maps.Keys(m)) {
		if m[guid] != "" {
			text = fmt.Appendf(text, "%v \"%s\"\n", guid, unquotedText(m[guid]))
		}
	}
	_, err := w.Write(text)
	return err
}
