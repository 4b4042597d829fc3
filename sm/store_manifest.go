package sm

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

// Reasons to refuse a file of a [DirStore]. The error names the file, which is left as it is.
var (
	ErrStoreCorrupt = errors.New("the stored state is corrupt")
	ErrStoreTooNew  = errors.New("the stored state is in a later format")
)

const (
	storeMagic   = "ibkit-store"
	storeVersion = 1
)

// storeManifest is one revision of a DirStore. Its file is the line
// "ibkit-store VERSION SHA256" and then the JSON that the checksum covers.
type storeManifest struct {
	Revision uint64                `json:"revision"`
	Epoch    Epoch                 `json:"epoch"`
	Values   map[string]storeEntry `json:"values"`
}

// storeEntry holds a small value, or names the file of a large one.
type storeEntry struct {
	Data   []byte `json:"data,omitempty"`
	File   string `json:"file,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

func storeChecksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (m *storeManifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	return append(fmt.Appendf(nil, "%s %d %s\n", storeMagic, storeVersion, storeChecksum(body)), body...), nil
}

func decodeStoreManifest(data []byte) (*storeManifest, error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	fields := strings.SplitN(string(header), " ", 3)
	if len(fields) < 2 || fields[0] != storeMagic {
		return nil, fmt.Errorf("%w: it does not begin with %q", ErrStoreCorrupt, storeMagic)
	}
	switch version, err := strconv.ParseUint(fields[1], 10, 32); {
	case err != nil || version == 0:
		return nil, fmt.Errorf("%w: it has no format version", ErrStoreCorrupt)
	case version > storeVersion:
		return nil, fmt.Errorf("%w: version %d, and this program reads up to %d", ErrStoreTooNew, version, storeVersion)
	}
	if len(fields) < 3 || fields[2] != storeChecksum(body) {
		return nil, fmt.Errorf("%w: wrong checksum", ErrStoreCorrupt)
	}
	m := &storeManifest{}
	if err := json.Unmarshal(body, m); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStoreCorrupt, err)
	}
	for key, entry := range m.Values {
		if _, ok := storeFileRevision(entry.File, storeValuePrefix); entry.File != "" && !ok {
			return nil, fmt.Errorf("%w: key %q names the file %q", ErrStoreCorrupt, key, entry.File)
		}
	}
	if m.Values == nil {
		m.Values = map[string]storeEntry{}
	}
	return m, nil
}
