package etcdstore

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/ibkit/ibkit/sm"
)

// A transaction is limited to 128 operations and 1.5 MiB, and a commit is not. So the
// store is a log with one record for each commit, cut into parts:
//
//	PREFIX/@epoch                   the latest epoch, in decimal
//	PREFIX/@head                    the extent and the checksum of the log, as JSON
//	PREFIX/@log/RECORD/WRITER/PART  a part of a record
//
// A record counts once the head covers it. The transaction that moves the head also
// deletes the parts that other attempts have left under the same number.
type keys string

const (
	formatVersion = 1
	partSize      = 512 << 10
)

func (k keys) epoch() string               { return string(k) + "epoch" }
func (k keys) head() string                { return string(k) + "head" }
func (k keys) record(number uint64) string { return fmt.Sprintf("%slog/%020d/", k, number) }

// head describes the log. Its zero value is that of a new store.
type head struct {
	Format int `json:"format"`
	// Records counts the log's records, which end with number Last.
	Records uint64 `json:"records"`
	Last    uint64 `json:"last"`
	// FirstSize is the size of the first record, and Size that of all.
	FirstSize int `json:"first_size"`
	Size      int `json:"size"`
	// Checksum covers all the records, in order.
	Checksum string `json:"checksum"`
}

func (h head) first() uint64 { return h.Last - h.Records + 1 }

// emptied returns the head of a log that carries on h's numbers, without its records.
func (h head) emptied() head { return head{Last: h.Last} }

func (h head) with(record []byte) head {
	sum := sha256.New()
	sum.Write([]byte(h.Checksum))
	sum.Write(record)
	h.Format, h.Checksum = formatVersion, hex.EncodeToString(sum.Sum(nil))
	h.Records, h.Last, h.Size = h.Records+1, h.Last+1, h.Size+len(record)
	if h.Records == 1 {
		h.FirstSize = h.Size
	}
	return h
}

// overgrown reports whether the log should be folded into one record. Waiting
// until it has doubled keeps the cost in proportion to what was committed.
func (h head) overgrown() bool { return h.Size > 2*h.FirstSize+256<<10 || h.Records > 1000 }

func decodeHead(text []byte) (h head, err error) {
	err = json.Unmarshal(text, &h)
	switch {
	case h.Format > formatVersion:
		return h, fmt.Errorf("%w: version %d, and this program reads up to %d", sm.ErrStoreTooNew, h.Format, formatVersion)
	case err != nil:
		return h, fmt.Errorf("%w: %w", sm.ErrStoreCorrupt, err)
	case h.Format < 1 || h.Records > h.Last:
		return h, fmt.Errorf("%w: it describes no log", sm.ErrStoreCorrupt)
	}
	return h, nil
}
