package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// These are the reasons to refuse a file of a [Dir]. The error names the file, which is left as it is.
var (
	ErrCorrupt = errors.New("the stored state is corrupt")
	ErrTooNew  = errors.New("the stored state is in a later format")
)

const (
	magic         = "ibkit-store"
	formatVersion = 1
)

// manifest is one revision of a Dir. Its file is the line
// "ibkit-store VERSION SHA256" and then the JSON that the checksum covers.
type manifest struct {
	Revision uint64                   `json:"revision"`
	Epoch    Epoch                    `json:"epoch"`
	Values   map[string]manifestEntry `json:"values"`
}

// manifestEntry holds a small value, or names the file of a large one.
type manifestEntry struct {
	Data   []byte `json:"data,omitempty"`
	File   string `json:"file,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (m *manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	return append(fmt.Appendf(nil, "%s %d %s\n", magic, formatVersion, checksum(body)), body...), nil
}

func decodeManifest(data []byte) (*manifest, error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	fields := strings.SplitN(string(header), " ", 3)
	if len(fields) < 2 || fields[0] != magic {
		return nil, fmt.Errorf("%w: it does not begin with %q", ErrCorrupt, magic)
	}
	switch version, err := strconv.ParseUint(fields[1], 10, 32); {
	case err != nil || version == 0:
		return nil, fmt.Errorf("%w: it has no format version", ErrCorrupt)
	case version > formatVersion:
		return nil, fmt.Errorf("%w: version %d, and this program reads up to %d", ErrTooNew, version, formatVersion)
	}
	if len(fields) < 3 || fields[2] != checksum(body) {
		return nil, fmt.Errorf("%w: wrong checksum", ErrCorrupt)
	}
	m := &manifest{}
	if err := json.Unmarshal(body, m); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	for key, entry := range m.Values {
		if _, ok := fileRevision(entry.File, valuePrefix); entry.File != "" && !ok {
			return nil, fmt.Errorf("%w: key %q names the file %q", ErrCorrupt, key, entry.File)
		}
	}
	if m.Values == nil {
		m.Values = map[string]manifestEntry{}
	}
	return m, nil
}
