package partition

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// maxGroups is the number of multicast LIDs.
const maxGroups = int(mad.MaxMulticastLID-mad.MinMulticastLID) + 1

// maxPolicyGroups leaves room for a broadcast group in every partition.
const maxPolicyGroups = maxGroups + int(mad.DefaultPKey)

// limits bound a policy, and with it the time and the memory that applying it takes.
type limits struct {
	// entries counts the members that all partitions list.
	entries int
	// wide counts the partitions that take in all ports of a kind. No P_Key table is known to hold more than 4,096 keys.
	wide int
}

var (
	fileLimits = limits{entries: 1 << 21, wide: 4096}
	// textLimits are those of a policy that was written by a program, such as the one in a manager's store.
	textLimits = limits{entries: 1 << 23, wide: int(mad.DefaultPKey)}
)

// maxTextSize bounds what MarshalText writes and UnmarshalText reads. That form is longer than a file may be.
const maxTextSize = 4 * textfile.MaxPartitionsSize

// ParseError is a mistake in a file: its File, Line and Column, and the cause in Err.
// It is the same type as [github.com/ibkit/ibkit/topology.ParseError].
type ParseError = textfile.Error

// ReadFile reads a file in the format of OpenSM's partitions.conf. See [Read].
func ReadFile(path string) (*Policy, error) {
	return fileLimits.parse(textfile.Open(path, textfile.MaxPartitionsSize))
}

// Read reads the format of OpenSM's partitions.conf.
//
// Where OpenSM would guess or carry on, Read returns a [*ParseError]: for an
// unknown flag or membership, a last definition with no semicolon, and a file
// with no definition. It also accepts real units, as in mtu=4096 and rate=100G.
// [Policy.Check] tells where OpenSM would read the file otherwise.
//
// A file may hold 64 MiB, list 2,097,152 members in all, and have 4,096 partitions
// with ALL, ALL_CAS, ALL_SWITCHES or ALL_ROUTERS.
func Read(r io.Reader) (*Policy, error) {
	return fileLimits.parse(textfile.Read(r, textfile.MaxPartitionsSize))
}

// UnmarshalText is [Read] for text in memory, with limits wide enough for all that
// [Policy.MarshalText] writes. After an error p is unchanged.
func (p *Policy) UnmarshalText(text []byte) error {
	policy, err := textLimits.parse(textfile.Decode("", text, maxTextSize))
	if err == nil {
		*p = *policy
	}
	return err
}

type parser struct {
	policy    Policy
	byKey     map[mad.PKey]int
	byName    map[string]mad.PKey
	groups    map[groupID]bool
	generated mad.PKey // the last key that was made up for a partition with none
	madeUp    map[mad.PKey]bool
	open      *definition // nil between definitions
	closing   bool        // a semicolon follows the present clause
	limits    limits
	entries   int
	wide      map[mad.PKey]bool
	fallback  fallback
}

type groupID struct {
	key  mad.PKey
	mgid mad.GID
}

func (l limits) parse(file *textfile.File, err error) (*Policy, error) {
	if err != nil {
		return nil, err
	}
	p := parser{
		byKey: map[mad.PKey]int{}, byName: map[string]mad.PKey{defaultName: mad.DefaultPKey},
		groups: map[groupID]bool{}, madeUp: map[mad.PKey]bool{},
		limits: l, wide: map[mad.PKey]bool{},
		fallback: fallback{shown: map[string]int{}, doubled: map[string]bool{}, groups: map[mad.GID]Group{}},
	}
	for number, text := range file.Lines() {
		p.fallback.line(file, number, text)
		if err := p.line(file.Statement(number, text)); err != nil {
			return nil, err
		}
	}
	if p.open != nil {
		return nil, p.open.last.End().Errorf("the file ends with no \";\" after partition %v: is it cut short?", p.open.part)
	}
	if len(p.policy.Partitions) == 0 {
		return nil, &ParseError{File: file.Name, Line: 1, Column: 1, Err: errors.New("the file defines no partition")}
	}
	for i := range p.policy.Partitions {
		p.policy.Partitions[i].dropPlainBroadcast()
	}
	p.policy.remarks = append(p.policy.remarks, p.fallback.remarks...)
	return &p.policy, nil
}

func (p *parser) line(rest textfile.Span) error {
	for rest.Text != "" {
		var clause textfile.Span
		clause, rest, p.closing = rest.Cut(";")
		if clause.Text == "" {
			p.fallback.differs(clause, `OpenSM reads past a ";" with nothing before it. %s: put the ";" right after the last member`, opensUp)
		} else if err := p.clause(clause); err != nil {
			return err
		}
		if p.closing {
			p.open = nil
		}
	}
	return nil
}

// dropPlainBroadcast removes from Groups a broadcast group that the other fields describe in full.
func (p *Partition) dropPlainBroadcast() {
	p.Groups = slices.DeleteFunc(p.Groups, func(g Group) bool {
		return p.IPoIB && g.MTU == p.MTU && g.Rate == p.Rate && g.resolve(p.Key) == p.broadcast()
	})
	if len(p.Groups) == 0 {
		p.Groups = nil
	}
}

// remark keeps a warning for [Policy.Check].
func (p *parser) remark(at textfile.Span, format string, args ...any) {
	if len(p.policy.remarks) < maxWarnings {
		p.policy.remarks = append(p.policy.remarks, at.Errorf(format, args...))
	}
}

// clause reads what one line holds of one definition.
func (p *parser) clause(text textfile.Span) error {
	list := text
	if p.open == nil {
		header, rest, found := text.Cut(":")
		if !found || strings.HasPrefix(header.Text, "mgid=ff") {
			return text.Errorf("want a definition such as \"Name=0x1 : members ;\", with the colon on its first line; found %s", text.Quoted())
		}
		if err := p.define(header); err != nil {
			return err
		}
		list = rest
		p.open.last = text
	}
	for list.Text != "" {
		item, rest, more := list.Cut(",")
		name, value, hasValue := item.Cut("=")
		if name.Text == "mgid" {
			if !more {
				p.fallback.bareGroup(value, p.closing)
			}
			p.open.last = text
			return p.group(value, rest)
		}
		if err := p.member(name, value, hasValue); err != nil {
			return p.blameSemicolon(text, list, err)
		}
		list = rest
	}
	p.open.last = text
	return nil
}

// blameSemicolon replaces err if what failed as a member looks like the next definition.
func (p *parser) blameSemicolon(clause, rest textfile.Span, err error) error {
	if strings.Count(rest.Text, ":") != 1 || rest != clause {
		return err
	}
	return p.open.last.End().Errorf("missing \";\" after partition %v, before the definition on line %d", p.open.part, clause.Line)
}

func (p *parser) member(name, value textfile.Span, hasValue bool) error {
	member := Member{Membership: p.open.membership, Index0: p.open.index0}
	keyword := slices.Index(keywordNames, name.Text)
	if len(name.Text) > len("ALL_") {
		keyword = abbreviation(name.Text, keywordNames)
	}
	var err error
	switch {
	case name.Text == "NONE" || name.Text == "" && !hasValue:
		return nil
	case name.Text == "ALL_VCAS":
		p.remark(name, "ALL_VCAS is left out: it stands for the virtual ports of NVIDIA's subnet manager. %s", opensUp)
		return nil
	case keyword > 0:
		member.Ports = Keyword(keyword)
	default:
		member.GUID, err = portGUID(name)
	}
	if err == nil && hasValue {
		member.Membership, err = membership(value)
	}
	if err != nil {
		return err
	}
	p.open.part.Members = append(p.open.part.Members, member)
	return p.count(name, member)
}

// count holds the policy to its limits.
func (p *parser) count(at textfile.Span, member Member) error {
	p.entries++
	if member.Ports != 0 && member.Ports != Self {
		p.wide[p.open.part.Key] = true
	}
	switch {
	case p.entries > p.limits.entries:
		return at.Errorf("too many members: the partitions may list %d in all", p.limits.entries)
	case len(p.wide) > p.limits.wide:
		return at.Errorf("too many partitions with all ports of a kind: the limit is %d, and most ports have room for 128 keys", p.limits.wide)
	}
	return nil
}

func portGUID(word textfile.Span) (mad.GUID, error) {
	n, err := word.Number("port GUID", 1<<64-1)
	if err == nil && n != 0 {
		return mad.GUID(n), nil
	}
	advice := textfile.Suggest(word.Text, keywordNames[1:]...)
	if guid, err := mad.ParseGUID(word.Text); err == nil && guid != 0 && len(word.Text) > 12 {
		advice = "; did you mean " + guid.String() + "?"
	}
	switch {
	case advice != "":
	case strings.ContainsAny(word.Text, " \t"):
		advice = "; members are separated by commas"
	case !strings.HasPrefix(word.Text, "0"):
		advice = "; host names cannot be members"
	}
	return 0, word.Errorf("invalid member %s: want a port GUID such as 0x0002c90300001234, or %s%s",
		word.Quoted(), strings.Join(keywordNames[1:], ", "), advice)
}

func membership(word textfile.Span) (m Membership, err error) {
	if i := abbreviation(word.Text, membershipNames); i >= 0 {
		return Membership(i), nil
	}
	return m, word.Errorf("%w", m.UnmarshalText([]byte(word.Text)))
}

// abbreviation returns the index of the first name that starts with word, as OpenSM matches, or -1.
func abbreviation(word string, names []string) int {
	return slices.IndexFunc(names, func(name string) bool { return word != "" && strings.HasPrefix(name, word) })
}
