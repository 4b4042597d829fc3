package diags

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const (
	defaultConfig  = "/etc/infiniband-diags/ibdiag.conf"
	defaultNameMap = "/etc/rdma/ib-node-name-map"
	maxFileSize    = 16 << 20
)

// readOptional reads the file at path, or else the one at fallback, which may be absent or private.
func readOptional[T any](path, fallback string, read func(path string) (T, error)) (T, error) {
	content, err := read(cmp.Or(path, fallback))
	if path == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		err = nil
	}
	return content, err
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
	return readOptional(path, defaultConfig, func(path string) (Config, error) {
		file, err := textfile.Open(path, maxFileSize)
		if err != nil {
			return Config{}, err
		}
		return parseConfig(file)
	})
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
type NameMap topology.NameMap

// ReadNameMap reads a node name map. With no path it reads the system's, if there is one.
func ReadNameMap(path string) (NameMap, error) {
	names, err := readOptional(path, defaultNameMap, topology.ReadNameMapFile)
	return NameMap(names), err
}

// Name returns what to print for a node. It is safe on a terminal.
func (m NameMap) Name(node mad.GUID, description string) string {
	if name, ok := m[node]; ok {
		return textfile.Printable(name)
	}
	return Description(description)
}
