package partition

import (
	"regexp"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// The sizes of OpenSM's buffers, less their terminators.
const (
	openSMLine = 4094
	openSMName = 31
)

// opensUp is what OpenSM makes of a file that it cannot parse.
const opensUp = "OpenSM may reject the file and make every port a full member of the default partition"

// fallback notices where OpenSM would read a file otherwise, since sites keep it as a standby for the same file.
type fallback struct {
	remarks []error
	shown   map[string]int    // by kind
	doubled map[string]bool   // the names that several partitions have
	groups  map[mad.GID]Group // so far, with their defaults filled in

	// OpenSM takes what lies behind the end of an mgid with no flags for its flags. That is
	// its comment, or else the rest of an earlier and longer line.
	flaggedComment bool // on the present line
	flaggedUpTo    int  // the length of the latest line with such a comment, unless a longer one has covered it
	length         int  // of the present line
}

// differs keeps the first few warnings of each kind, so that one habit does not hide the others.
func (f *fallback) differs(at textfile.Span, format string, args ...any) {
	const ofEachKind = 5
	if f.shown[format] < ofEachKind {
		f.shown[format]++
		f.remarks = append(f.remarks, at.Errorf(format, args...))
	}
}

var groupFlagInComment = regexp.MustCompile(`\b(` + strings.Join(groupFlagNames, "|") + `)\s*=`)

// line looks at each line as it stands in the file.
func (f *fallback) line(file *textfile.File, number int, text string) {
	const kind = "long line"
	if len(strings.TrimRight(text, " \t")) > openSMLine && f.shown[kind] == 0 {
		f.shown[kind]++
		f.remarks = append(f.remarks, file.Errorf(number, 1, "OpenSM breaks this line after %d bytes, even within a word. %s: split the line", openSMLine, opensUp))
	}
	_, comment, _ := strings.Cut(text, "#")
	f.length = len(text)
	f.flaggedComment = strings.Contains(comment, "=") && groupFlagInComment.MatchString(comment)
	if f.flaggedComment {
		f.flaggedUpTo = max(f.flaggedUpTo, f.length)
	} else if f.length >= f.flaggedUpTo {
		f.flaggedUpTo = 0
	}
}

// bareGroup looks at an mgid that has no flags. If closed, a semicolon follows it.
func (f *fallback) bareGroup(mgid textfile.Span, closed bool) {
	switch {
	case closed:
		f.differs(mgid, `OpenSM reads past a ";" that follows an mgid with no flag. %s: end the definition with a line "NONE;"`, opensUp)
	case f.flaggedComment || f.flaggedUpTo > f.length:
		f.differs(mgid, "OpenSM may take flags for this group from a comment on this line or above it: put a comma after the mgid")
	}
}

// code looks at an MTU or a rate, which OpenSM takes only as a code.
func (f *fallback) code(name string, value textfile.Span, code uint8) {
	written, err := value.Number(name, 1<<16)
	if err != nil || written != uint64(code) {
		f.differs(value, "OpenSM knows no units, and misreads %s=%s: write %[1]s=%[3]d", name, value.Text, code)
	}
}

// byName looks at a definition with no key, which adds to the partition of that name.
func (f *fallback) byName(name textfile.Span, key mad.PKey) {
	switch {
	case len(name.Text) > openSMName:
		f.differs(name, "OpenSM keeps %d bytes of a name, so it takes this for a new partition: write the key %v", openSMName, key)
	case f.doubled[name.Text]:
		f.differs(name, "several partitions have this name, and OpenSM may add to another one: write the key %v", key)
	}
}

// scopes looks at an mgid line before its groups are added: one for each bit of scopes, in place of the scope in mgid.
func (f *fallback) scopes(at textfile.Span, mgid mad.GID, scopes uint16) {
	if _, exists := f.groups[mgid]; exists && scopes != 1<<mgid.Scope() {
		f.differs(at, "OpenSM passes over this line, since the group %v exists in that scope: write the wanted scope in the mgid too", mgid)
	}
}

// group looks at a new group, with its defaults filled in.
func (f *fallback) group(at textfile.Span, group Group, key mad.PKey) {
	const reservedFlags = 0xe0
	mgid, broadcastID := group.MGID, mad.IPoIBBroadcastGID(key, group.MGID.Scope())
	broadcast, hasBroadcast := f.groups[broadcastID]
	assignedBySA := mgid[2] == 0xa0 && mgid[3] == 0x1b && mgid.Scope() == linkLocal
	switch {
	case group.isIP() && mgid != broadcastID && (!hasBroadcast || !group.fitsWith(broadcast)):
		f.differs(at, "OpenSM creates the IP group %v only after a broadcast group with the same scope, MTU and rate", mgid)
	case !group.isIP() && (mgid[1]&reservedFlags != 0 || assignedBySA):
		f.differs(at, "OpenSM does not create the group %v, whose MGID is of a reserved form", mgid)
	default:
		f.groups[mgid] = group
	}
}
