package qos

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// rejects is what OpenSM makes of a file that it cannot parse.
const rejects = "OpenSM rejects the whole policy"

// openSMName is how many bytes OpenSM keeps of a partition's name.
const openSMName = 31

// fallback notices where OpenSM would read a file otherwise, since sites keep it as a standby for the same file.
type fallback struct {
	remarks []error
	shown   map[string]int  // by kind
	quoted  map[string]bool // for each name with a space, whether it first stood in quotes
}

// differences returns the warnings about a file that has been read without an error.
func differences(file *textfile.File, root *block) []error {
	f := fallback{shown: map[string]int{}, quoted: map[string]bool{}}
	for number, line := range file.Lines() {
		code, comment, _ := strings.Cut(line, "#")
		if strings.Count(code, `"`)%2 == 1 && !strings.Contains(comment, `"`) && f.isNew("quote") {
			f.remarks = append(f.remarks, file.Errorf(number, 1, "OpenSM reads on into the next lines from a quote that is not closed"))
		}
	}
	last := file.Text[strings.LastIndexByte(file.Text, '\n')+1:]
	if strings.Contains(last, "#") {
		f.remarks = append(f.remarks, file.ErrorAt(len(file.Text), "%s if it ends within a comment: end this line", rejects))
	}
	f.block(root)
	return f.remarks
}

// isNew allows the first few warnings of each kind, so that one habit does not hide the others.
func (f *fallback) isNew(kind string) bool {
	const ofEachKind = 5
	f.shown[kind]++
	return f.shown[kind] <= ofEachKind
}

func (f *fallback) differs(at textfile.Span, format string, args ...any) {
	if f.isNew(format) {
		f.remarks = append(f.remarks, at.Errorf(format, args...))
	}
}

func (f *fallback) block(b *block) {
	keyword := b.start.Text
	if len(b.blocks)+len(b.fields) == 0 && (keyword == "qos-ulps" || keyword == "port-groups") {
		f.differs(b.start, "%s if %s is empty: remove the section", rejects, keyword)
	}
	described := false
	for i, field := range b.fields {
		switch {
		case keyword == "qos-ulps":
			f.list(field.name, false)
		case field.name.Text != "use":
			f.list(field.value, i+1 < len(b.fields) && b.fields[i+1].isContinuation())
			f.value(field)
		case described || field.value.Text == "":
			f.differs(field.name, "%s for a use that is empty or repeated", rejects)
		default:
			described = true
		}
	}
	for _, inner := range b.blocks {
		f.block(inner)
	}
}

func (f field) isContinuation() bool { return f.value.Line != f.name.Line }

var emptyItem = regexp.MustCompile(`^,|,\s*,|(-num|-id|-guid|pkey)\s+,`)

// list looks for a comma with nothing on one side. If continued, the list goes on in the next line.
func (f *fallback) list(text textfile.Span, continued bool) {
	if emptyItem.MatchString(text.Text) || strings.HasSuffix(text.Text, ",") && !continued {
		f.differs(text, "%s for a comma too many", rejects)
	}
}

func (f *fallback) value(field field) {
	switch name, value := field.name.Text, field.value; name {
	case "mtu-limit":
		mtu, _ := value.MTU()
		f.code(name, value, uint8(mtu))
	case "rate-limit":
		rate, _ := value.Rate()
		f.code(name, value, uint8(rate))
	case "node-type":
		if field.isContinuation() {
			f.differs(value, "%s if node types go on in a second line: start this one with node-type:", rejects)
		}
	case "name", "qos-level-name":
		if !isQuoted(value) && strings.Contains(value.Text, ",") {
			f.differs(value, "%s for a comma in a name: put the name in quotes", rejects)
		}
		f.name(field, value)
	case "port-name", "partition", "source", "destination":
		for item := range value.Split(",") {
			f.name(field, item)
		}
	}
}

func (f *fallback) code(name string, value textfile.Span, code uint8) {
	written, err := value.Number(name, 1<<16)
	if err != nil || written != uint64(code) {
		f.differs(value, "%s for a value with units: write %s: %d", rejects, name, code)
	}
}

func isQuoted(s textfile.Span) bool {
	return strings.HasPrefix(s.Text, `"`) && strings.HasSuffix(s.Text, `"`)
}

// keywordInName matches what OpenSM takes for a keyword even within a word. Most keywords end in a colon.
var keywordInName = regexp.MustCompile(`port-group|qos-(level|match-rule|setup|ulps)|(vlarb|sl2vl)-(tables|scope)|:`)

func (f *fallback) name(field field, item textfile.Span) {
	kind, text := field.name.Text, unquote(item)
	quoted, spaced := isQuoted(item), strings.ContainsAny(text, " \t")
	switch {
	case kind == "port-name" && strings.HasSuffix(strings.ToUpper(text), "/P0"):
		f.differs(item, "%s for port 0: name the switch by its port-guid", rejects)
	case quoted:
	case keywordInName.MatchString(text):
		f.differs(item, "OpenSM may see a keyword in %s and reject the whole policy: put it in quotes", item.Quoted())
	case field.isContinuation() && strings.ContainsAny(text, "0123456789-*"):
		f.differs(item, "%s for a name with a digit or a dash on a list's second line: put it in quotes", rejects)
	case spaced && (kind == "port-name" || kind == "partition"):
		f.differs(item, "OpenSM drops the spaces from %s, so that it matches nothing: put it in quotes", item.Quoted())
	}
	if !spaced || kind == "port-name" || kind == "partition" {
		return
	}
	first, known := f.quoted[strings.ToLower(text)]
	if !known {
		f.quoted[strings.ToLower(text)] = quoted
	} else if first != quoted {
		f.differs(item, "OpenSM drops the spaces from a name with no quotes, and so does not find %s: put it in quotes everywhere", textfile.Quote(text))
	}
}

// ipoibRule is an ipoib rule of qos-ulps. OpenSM wants two full members in each of its partitions.
type ipoibRule struct {
	at   textfile.Span
	keys []Range[mad.PKey]
}

// checkIPoIBRules returns a warning about the first rule that OpenSM would reject with these partitions.
func checkIPoIBRules(rules []ipoibRule, partitions *partition.Policy) error {
	// usable[k] counts the keys below k whose partitions have two full members.
	usable := make([]int, int(mad.DefaultPKey)+2)
	for i := range partitions.Partitions {
		if hasTwoFullMembers(&partitions.Partitions[i]) {
			usable[partitions.Partitions[i].Key.Base()+1] = 1
		}
	}
	for key := 1; key < len(usable); key++ {
		usable[key] += usable[key-1]
	}
	lacking := func(r Range[mad.PKey]) bool { return usable[r.Last+1]-usable[r.First] <= int(r.Last-r.First) }
	for _, rule := range rules {
		if slices.ContainsFunc(rule.keys, lacking) {
			return rule.at.Errorf("%s unless each partition of an ipoib rule has two full members: use \"any, pkey\"", rejects)
		}
	}
	return nil
}

// hasTwoFullMembers takes every listed port to be on the fabric, and a keyword other than SELF for many ports.
func hasTwoFullMembers(part *partition.Partition) bool {
	full := map[partition.Member]bool{}
	if part.Key.Base() == mad.DefaultPKey {
		full[partition.Member{Ports: partition.Self}] = true
	}
	for _, member := range part.Members {
		if member.Membership == partition.Limited {
			continue
		}
		full[partition.Member{GUID: member.GUID, Ports: member.Ports}] = true
		if len(full) > 1 || member.Ports != 0 && member.Ports != partition.Self {
			return true
		}
	}
	return false
}
