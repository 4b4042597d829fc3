package opensmconf

import (
	"math"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// readHints reads a root or compute-node file, which only the given engines use.
func readHints(r *reader, named namedFile, users ...string) []mad.GUID {
	asked := slices.ContainsFunc(r.engines, func(engine string) bool { return slices.Contains(users, engine) })
	switch {
	case named.path == "":
		return nil
	case !asked && len(r.engines) > 0:
		r.warn(named.at, "%s has no effect: only %s would read it", named.option, strings.Join(users, " or "))
		return nil
	}
	guids, err := readGUIDs(r, named)
	// With no engine named, OpenSM never opens the file, so a site may have left a stale line.
	if !asked && r.neverExisted(named.path) && inFile(named.at) {
		r.tolerate(err)
	} else {
		r.ok(err)
	}
	return guids
}

// readGUIDs reads lines that each start with a GUID. The rest of a line is free text.
func readGUIDs(r *reader, named namedFile) (guids []mad.GUID, err error) {
	const (
		advice     = "the engines need no such file, so the option may be (null)"
		openSMLine = 255
	)
	file, err := r.openNamed(named, maxFileSize, advice)
	if err != nil {
		return nil, err
	}
	checkSavedForm(r, file, takesCRLF, "OpenSM may stop reading the file")
	checkLineLengths(r, file, openSMLine)
	for line := range file.Statements() {
		guid, rest, err := leadingGUID(line)
		if err != nil {
			return nil, err
		}
		if len(rest.Text) > len("0x12345678") && startsWithGUID(rest) {
			return nil, rest.Errorf("a second GUID on this line would be passed over: give each a line of its own")
		}
		guids = append(guids, guid)
	}
	if guids == nil {
		r.tolerate(file.Errorf(1, 1, "the file lists no GUID, so the engines work them out from the fabric; OpenSM may fall back to minhop"))
	}
	return guids, nil
}

func startsWithGUID(text textfile.Span) bool {
	_, _, err := leadingGUID(text)
	return err == nil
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
