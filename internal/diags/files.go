package diags

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

const (
	defaultConfig  = "/etc/infiniband-diags/ibdiag.conf"
	defaultNameMap = "/etc/rdma/ib-node-name-map"
	maxConfigSize  = 16 << 20
)

// openOptional opens the file at path, or else the one at fallback, which counts as empty if it is absent or private.
func openOptional(path, fallback string, limit int64) (*textfile.File, error) {
	file, err := textfile.Open(cmp.Or(path, fallback), limit)
	if path == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return new(textfile.File), nil
	}
	return file, err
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

func parseConfig(file *textfile.File) (c Config, first error) {
	for line := range file.Statements() {
		name, value, found := strings.Cut(line.Text, "=")
		changed, err := c, errors.New("want NAME=VALUE")
		if found {
			err = changed.set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
		if err == nil {
			c = changed
		} else if first == nil {
			first = file.Errorf(line.Line, 0, "%w; the line is skipped", err)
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
	file, err := openOptional(path, defaultNameMap, textfile.MaxNameMapSize)
	if err != nil {
		return nil, fmt.Errorf("%w; the name map is not used", err)
	}
	return parseNameMap(file)
}

func parseNameMap(file *textfile.File) (names NameMap, warning error) {
	names = NameMap{}
	for number, line := range file.Lines() {
		line = strings.TrimLeft(line, " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		end := strings.IndexAny(line+" ", " \t#")
		guid, err := parseUint(line[:end], 64)
		if err != nil {
			return nil, file.Errorf(number, 0, "want a GUID that starts with 0x, found %s; the name map is not used", textfile.Quote(line[:end]))
		}
		name := strings.TrimLeft(strings.TrimLeft(line[end:], " \t"), `"#`)
		name = name[:strings.IndexAny(name+"#", `"#`)]
		_, named := names[mad.GUID(guid)]
		switch {
		case name == "" && warning == nil:
			warning = file.Errorf(number, 0, "%v has no name; the line is skipped", mad.GUID(guid))
		case name != "" && !named:
			names[mad.GUID(guid)] = name
		}
	}
	return names, warning
}

// Name returns what to print for a node. It is safe on a terminal.
func (m NameMap) Name(node mad.GUID, description string) string {
	if name, ok := m[node]; ok {
		return textfile.Printable(name)
	}
	return Description(description)
}
