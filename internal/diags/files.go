package diags

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

const (
	defaultConfig  = "/etc/infiniband-diags/ibdiag.conf"
	defaultNameMap = "/etc/rdma/ib-node-name-map"
	maxFileSize    = 16 << 20
)

// open reads the file at path, or else the one at fallback, which may be absent or private.
func open(path, fallback string) (*textfile.File, error) {
	file, err := textfile.Open(cmp.Or(path, fallback), maxFileSize)
	if path == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return &textfile.File{}, nil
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

// ReadConfig reads an ibdiag.conf. With no path it reads the system's, if there is one.
func ReadConfig(path string) (Config, error) {
	file, err := open(path, defaultConfig)
	if err != nil {
		return Config{}, err
	}
	return parseConfig(file)
}

func parseConfig(file *textfile.File) (Config, error) {
	var c Config
	for number, line := range file.Lines() {
		line, _, _ = strings.Cut(line, "#")
		name, value, found := strings.Cut(line, "=")
		if !found && strings.TrimSpace(line) != "" {
			return Config{}, file.Errorf(number, 0, "want NAME=VALUE")
		}
		if err := c.set(strings.TrimSpace(name), strings.TrimSpace(value)); err != nil {
			return Config{}, file.Errorf(number, 0, "%w", err)
		}
	}
	return c, nil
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
		c.MKey, err = mad.ParseKey(value)
	case "sa_key":
		c.SAKey, err = mad.ParseKey(value)
	}
	return err
}

// ParsePort reads a port's number.
func ParsePort(s string) (mad.PortNumber, error) {
	n, err := strconv.ParseUint(s, 0, 8)
	if err != nil {
		return 0, fmt.Errorf("invalid port number %s: want 0 to 255", textfile.Quote(s))
	}
	return mad.PortNumber(n), nil
}

func parseTimeout(s string) (time.Duration, error) {
	n, err := strconv.ParseUint(s, 0, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("invalid timeout %s: want a positive number of milliseconds", textfile.Quote(s))
	}
	return time.Duration(n) * time.Millisecond, nil
}

// ParseGUID reads a GUID as the C tools do, for which plain digits are decimal, or in any form of [mad.ParseGUID].
func ParseGUID(s string) (mad.GUID, error) {
	if n, err := strconv.ParseUint(s, 10, 64); err == nil && s[0] != '0' {
		return mad.GUID(n), nil
	}
	return mad.ParseGUID(s)
}

// NameMap gives nodes other names than their descriptions, by node GUID.
type NameMap map[mad.GUID]string

// ReadNameMap reads lines such as `0x0002c90300001234 "leaf 1"`. With no path it reads the system's file, if there is one.
func ReadNameMap(path string) (NameMap, error) {
	file, err := open(path, defaultNameMap)
	if err != nil {
		return nil, err
	}
	return parseNameMap(file)
}

func parseNameMap(file *textfile.File) (NameMap, error) {
	names := NameMap{}
	for number, line := range file.Lines() {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		end := strings.IndexFunc(line+" ", func(r rune) bool { return unicode.IsSpace(r) || r == '#' })
		guid, err := ParseGUID(line[:end])
		if err != nil {
			return nil, file.Errorf(number, 0, "%w", err)
		}
		name, _, _ := strings.Cut(line[end:], "#")
		name = strings.TrimSpace(name)
		if rest, quoted := strings.CutPrefix(strings.TrimSpace(line[end:]), `"`); quoted {
			if name, _, quoted = strings.Cut(rest, `"`); !quoted {
				return nil, file.Errorf(number, 0, "the name has no closing quote")
			}
		}
		if _, taken := names[guid]; !taken && name != "" {
			names[guid] = name
		}
	}
	return names, nil
}

// Name returns what to print for a node. It is safe on a terminal.
func (m NameMap) Name(node mad.GUID, description string) string {
	if name, ok := m[node]; ok {
		return textfile.Printable(name)
	}
	return Description(description)
}
