package saserver

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ibkit/ibkit/mad"
)

// maxShardBytes bounds a value once it is unpacked, far above what the limits let hosts register in practice.
const maxShardBytes = 256 << 20

// entry is one entry of a stored value.
type entry struct {
	tag  byte
	port mad.GUID
	body []byte
}

func guidAt(b []byte) mad.GUID { return mad.GUID(binary.BigEndian.Uint64(b)) }

func appendEntries(entries []entry, value []byte) ([]entry, error) {
	switch {
	case len(value) == 0:
		return nil, errors.New("it is empty")
	case value[0] != formatVersion:
		return nil, fmt.Errorf("its format is version %d, and this program reads version %d", value[0], formatVersion)
	case len(value) == 1:
		return entries, nil
	}
	stream, err := zlib.NewReader(bytes.NewReader(value[1:]))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(stream, maxShardBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxShardBytes {
		return nil, fmt.Errorf("it unpacks to more than %d bytes", maxShardBytes)
	}
	for port := mad.GUID(0); len(data) > 0; {
		tag, size := data[0], bodySizes[data[0]]
		if size == 0 || len(data) <= size {
			return nil, fmt.Errorf("an entry with tag 0x%02x is unknown or cut short", tag)
		}
		if tag == tagPort {
			port = guidAt(data[1:])
		}
		if port == 0 && tag != tagGroup {
			return nil, fmt.Errorf("an entry with tag 0x%02x has no port", tag)
		}
		entries, data = append(entries, entry{tag, port, data[1 : 1+size]}), data[1+size:]
	}
	return entries, nil
}
