package diags

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/plaintext"
)

const (
	defaultConfig  = "/etc/infiniband-diags/ibdiag.conf"
	defaultNameMap = "/etc/rdma/ib-node-name-map"
	maxConfigSize  = 16 << 20
	maxNameMapSize = 64 << 20
)

// textFile is the decoded text of a file, with the name that errors give it.
type textFile struct{ name, text string }

// openOptional reads the file at path, or else the one at fallback, which counts as empty if it is absent or private.
func openOptional(path, fallback string, limit int64) (textFile, error) {
	name := cmp.Or(path, fallback)
	text, err := plaintext.ReadFile(name, limit)
	if path == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		err = nil
	}
	return textFile{name, text}, err
}

// lines yields each line that is neither empty nor a comment, without its indentation, and its number.
func (f textFile) lines(yield func(number int, line string) bool) {
	number := 0
	for line := range strings.SplitSeq(f.text, "\n") {
		number++
		line = strings.TrimLeft(line, " \t")
		if line != "" && line[0] != '#' && !yield(number, line) {
			return
		}
	}
}

func (f textFile) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", plaintext.Printable(f.name), line, fmt.Errorf(format, args...))
}

// Config holds the settings of ibdiag.conf.
type Config struct {
	Adapter     string
	Port        mad.PortNumber
	Timeout     time.Duration
	MKey, SAKey mad.Key
}

// ReadConfig reads an ibdiag.conf. With no path it reads the system's, if there is one. No such file stops
// a C tool, so the error is a warning: it tells the first mistake, and the Config holds all that was right.
func ReadConfig(path string) (Config, error) {
	file, err := openOptional(path, defaultConfig, maxConfigSize)
	if err != nil {
		return Config{}, err
	}
	return parseConfig(file)
}

func parseConfig(file textFile) (c Config, first error) {
	for number, line := range file.lines {
		line, _, _ = strings.Cut(line, "#")
		name, value, found := strings.Cut(line, "=")
		changed, err := c, errors.New("want NAME=VALUE")
		if found {
			err = changed.set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
		if err == nil {
			c = changed
		} else if first == nil {
			first = file.errorf(number, "%w; the line is skipped", err)
		}
	}
	return c, first
}

// set skips the settings of other tools.
func (c *Config) set(name, value string) (err error) {
	switch name {
	case "CA":
		c.Adapter = value
	case "Port":
		c.Port, err = ParsePort(value)
	case "timeout":
		c.Timeout, err = parseTimeout(value)
	case "m_key":
		c.MKey, err = ParseKey(value)
	case "sa_key":
		c.SAKey, err = ParseKey(value)
	}
	return err
}

// NameMap gives nodes other names than their descriptions, by node GUID.
type NameMap map[mad.GUID]string

// ReadNameMap reads a node name map. With no path it reads the system's, if there is one. The error is a warning.
//
// Scripts must see the names that the C tools print, so this follows their rules and not those of
// topology.ReadNameMap: a line with no name is skipped, and one with no GUID voids the whole map.
func ReadNameMap(path string) (NameMap, error) {
	file, err := openOptional(path, defaultNameMap, maxNameMapSize)
	if err != nil {
		return nil, fmt.Errorf("%w; the name map is not used", err)
	}
	return parseNameMap(file)
}

func parseNameMap(file textFile) (names NameMap, warning error) {
	names = NameMap{}
	for number, line := range file.lines {
		end := strings.IndexAny(line+" ", " \t#")
		guid, err := parseUint(line[:end], 64)
		if err != nil {
			return nil, file.errorf(number, "want a GUID that starts with 0x, found %s; the name map is not used", plaintext.Quote(line[:end]))
		}
		name := strings.TrimLeft(strings.TrimLeft(line[end:], " \t"), `"#`)
		name = name[:strings.IndexAny(name+"#", `"#`)]
		_, named := names[mad.GUID(guid)]
		switch {
		case name == "" && warning == nil:
			warning = file.errorf(number, "%v has no name; the line is skipped", mad.GUID(guid))
		case name != "" && !named:
			names[mad.GUID(guid)] = name
		}
	}
	return names, warning
}

// Name returns what to print for a node. It is safe on a terminal.
func (m NameMap) Name(node mad.GUID, description string) string {
	if name, ok := m[node]; ok {
		return plaintext.Printable(name)
	}
	return Description(description)
}
