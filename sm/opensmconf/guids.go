package opensmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// readGUIDs reads a root or compute-node file. Each line starts with a GUID, and the rest is free text.
func (r *reader) readGUIDs(named namedFile) (guids []mad.GUID) {
	const advice = "the engines need no such file, so the option may be (null)"
	file := r.openNamed(named, maxFileSize, advice)
	if file == nil {
		return nil
	}
	for line := range file.Statements() {
		guid, rest, err := leadingGUID(line)
		if _, _, second := leadingGUID(rest); err == nil && len(rest.Text) > len("0x12345678") && second == nil {
			err = rest.Errorf("a second GUID on this line would be passed over: give each a line of its own")
		}
		if !r.ok(err) {
			return nil
		}
		guids = append(guids, guid)
	}
	if guids == nil {
		r.ok(file.Errorf(1, 1, "the file lists no GUID; %s", advice))
	}
	return guids
}

func leadingGUID(line textfile.Span) (mad.GUID, textfile.Span, error) {
	word, rest, _ := line.Cut(" \t")
	n, err := word.Number("GUID", math.MaxUint64)
	if err != nil || n == 0 {
		// In guid2mkey the word may have a key run into it.
		return 0, rest, word.Errorf("the line does not start with a GUID such as 0x0002c90300001234, followed by a space or the line's end")
	}
	return mad.GUID(n), rest, nil
}

// readCaches imports guid2lid and guid2mkey, of which one may be absent or empty.
func (r *reader) readCaches(dir string) {
	found := false
	for _, cache := range []struct {
		name string
		read func(*textfile.File) error
	}{{"guid2lid", r.readLIDs}, {"guid2mkey", r.readMKeys}} {
		path := filepath.Join(dir, cache.name)
		file, err := r.open(path, maxFileSize)
		if errors.Is(err, fs.ErrNotExist) && !r.hadRead(path) {
			continue
		}
		if found = true; r.ok(err) {
			r.ok(cache.read(file))
		}
	}
	if !found {
		r.ok(fmt.Errorf("%s holds no guid2lid and no guid2mkey: %w", dir, fs.ErrNotExist))
	}
}

// readLIDs reads lines of a port GUID, its first LID and its last. Like OpenSM, it
// lets the first of two entries that clash win.
func (r *reader) readLIDs(file *textfile.File) error {
	lids, owners := map[mad.GUID]mad.LID{}, map[mad.LID]int{}
	for line := range file.Statements() {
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
			return lastText.Errorf("the last LID is below the first: is the line cut short?")
		case !lid.IsUnicast():
			r.warn(firstText, "port %v gets a new LID: %d is no unicast LID", guid, first)
		case lids[guid] != 0:
			r.warn(line, "this line has no effect: port %v has LID %v already", guid, lids[guid])
		case owners[lid] != 0:
			r.warn(firstText, "port %v gets a new LID: line %d has LID %v too", guid, owners[lid], lid)
		default:
			lids[guid], owners[lid] = lid, line.Line
		}
	}
	r.Config.Addresses.LIDs = lids
	return nil
}

// maxOldKeys bounds the M_Keys to import: a port is silent to each wrong one for a whole timeout.
const maxOldKeys = 16

// readMKeys reads lines of a port GUID and its M_Key.
func (r *reader) readMKeys(file *textfile.File) error {
	keys := &r.Config.Keys
	for line := range file.Statements() {
		_, rest, err := leadingGUID(line)
		if err != nil {
			return err
		}
		key, err := readKey(rest, "M_Key")
		if err != nil {
			return err
		}
		if key == 0 || key == keys.M || slices.Contains(keys.OldM, key) {
			continue
		}
		if len(keys.OldM) == maxOldKeys {
			return rest.Errorf("the file holds more than %d different M_Keys: turn m_key_per_port off and let the old manager sweep first", maxOldKeys)
		}
		keys.OldM = append(keys.OldM, key)
	}
	return nil
}
