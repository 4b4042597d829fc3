package opensmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// readCaches imports guid2lid and guid2mkey, of which one may be absent or empty.
func readCaches(r *reader, dir string) {
	found := false
	for _, cache := range []struct {
		name string
		read func(*reader, *textfile.File) error
	}{{"guid2lid", readLIDs}, {"guid2mkey", readMKeys}} {
		path := filepath.Join(dir, cache.name)
		file, err := textfile.Open(path, maxFileSize)
		if errors.Is(err, fs.ErrNotExist) && !r.hadRead(path) {
			continue
		}
		found, r.texts[path] = true, ""
		if r.ok(err) {
			r.ok(cache.read(r, file))
		}
	}
	if !found {
		r.ok(fmt.Errorf("%s holds no guid2lid and no guid2mkey: %w", dir, fs.ErrNotExist))
	}
}

// readEntries passes each line of a cache to read. A crash of OpenSM may have cut the last one short.
func readEntries(r *reader, file *textfile.File, read func(line textfile.Span) error) error {
	var failed error
	var last textfile.Span
	for line := range file.Statements() {
		if failed != nil {
			return failed
		}
		last, failed = line, read(line)
	}
	if failed != nil && (!strings.HasPrefix(last.Text, "0") || errors.Is(failed, errTooManyKeys)) {
		return failed
	}
	if failed != nil {
		r.warn(last, "the last line is passed over, as it seems cut short: %w", errors.Unwrap(failed))
	}
	return nil
}

// readLIDs reads lines of a port GUID, its first LID and its last. Like OpenSM, it
// lets the first of two entries that clash win.
func readLIDs(r *reader, file *textfile.File) error {
	lids, owners := map[mad.GUID]mad.LID{}, map[mad.LID]int{}
	r.Config.Addresses.LIDs = lids
	return readEntries(r, file, func(line textfile.Span) error {
		guid, rest, err := leadingGUID(line)
		if err != nil {
			return err
		}
		firstText, lastText, _ := rest.Cut(" \t")
		first, err := firstText.Number("LID", math.MaxUint16)
		if err != nil {
			return err
		}
		last, err := lastText.Number("last LID", math.MaxUint16)
		if err != nil {
			return err
		}
		switch lid := mad.LID(first); {
		case last < first:
			return lastText.Errorf("the last LID is below the first")
		case !lid.IsUnicast():
			r.warn(firstText, "port %v gets a new LID: %d is no unicast LID", guid, first)
		case lids[guid] != 0:
			r.warn(line, "this line has no effect: port %v has LID %v already", guid, lids[guid])
		case owners[lid] != 0:
			r.warn(firstText, "port %v gets a new LID: line %d has LID %v too", guid, owners[lid], lid)
		default:
			lids[guid], owners[lid] = lid, line.Line
		}
		return nil
	})
}

// maxOldKeys bounds the M_Keys to import: a port is silent to each wrong one for a whole timeout.
const maxOldKeys = 16

var errTooManyKeys = fmt.Errorf("the file holds more than %d different M_Keys", maxOldKeys)

// readMKeys reads lines of a port GUID and its M_Key.
func readMKeys(r *reader, file *textfile.File) error {
	keys := &r.Config.Keys
	return readEntries(r, file, func(line textfile.Span) error {
		_, rest, err := leadingGUID(line)
		if err != nil {
			return err
		}
		key, err := readKey(rest, "M_Key")
		switch {
		case err != nil:
			return err
		case key == 0 || key == keys.M || slices.Contains(keys.OldM, key):
		case len(keys.OldM) == maxOldKeys:
			return rest.Errorf("%w: turn m_key_per_port off and let the old manager sweep first", errTooManyKeys)
		default:
			keys.OldM = append(keys.OldM, key)
		}
		return nil
	})
}
