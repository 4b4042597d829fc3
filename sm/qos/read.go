package qos

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// ParseError is a mistake in a file: its File, Line and Column, and the cause in Err.
// It is the same type as [github.com/ibkit/ibkit/topology.ParseError].
type ParseError = textfile.Error

// ReadPolicyFile reads a file in the format of OpenSM's qos-policy.conf. See [ReadPolicy].
func ReadPolicyFile(path string) (*Policy, error) {
	return parse(textfile.Open(path, textfile.MaxQoSPolicySize))
}

// ReadPolicy reads the format of OpenSM's qos-policy.conf. A mistake is a [*ParseError].
// The rules of qos-ulps follow those of qos-match-rules.
// As in OpenSM, qos-setup and path-bits have no effect. [Policy.Check] tells where
// OpenSM would read the file otherwise.
//
// A file may hold 8 MiB, 16,384 rules, 16,384 port groups, and 524,288 blocks, fields and list items.
func ReadPolicy(r io.Reader) (*Policy, error) {
	return parse(textfile.Read(r, textfile.MaxQoSPolicySize))
}

// The limits of a file. Every path query goes through the rules, and each port group holds a bit for every port.
const (
	maxEntries    = 1 << 19 // blocks, fields and the items of lists
	maxRules      = 1 << 14
	maxPortGroups = 1 << 14
)

// block is the text from a keyword to "end-" and that keyword.
type block struct {
	start  textfile.Span
	fields []field
	blocks []*block
}

// field is a line "name: value".
type field struct{ name, value textfile.Span }

// contents returns the blocks, or else the fields, that a block may hold.
func contents(keyword string) (blocks, fields []string) {
	switch keyword {
	case "":
		return []string{"port-groups", "qos-setup", "qos-levels", "qos-match-rules", "qos-ulps"}, nil
	case "port-groups", "qos-levels", "qos-match-rules":
		return []string{strings.TrimSuffix(keyword, "s")}, nil
	case "qos-setup":
		return []string{"vlarb-tables", "sl2vl-tables"}, nil
	case "vlarb-tables", "sl2vl-tables":
		return []string{strings.TrimSuffix(keyword, "tables") + "scope"}, nil
	case "port-group":
		return nil, []string{"name", "use", "port-guid", "port-name", "partition", "pkey", "node-type"}
	case "qos-level":
		return nil, []string{"name", "use", "sl", "mtu-limit", "rate-limit", "packet-life", "pkey", "path-bits"}
	case "qos-match-rule":
		return nil, []string{"use", "qos-level-name", "source", "destination", "qos-class", "service-id", "pkey"}
	case "vlarb-scope":
		return nil, []string{"group", "across", "vlarb-high", "vlarb-low", "vl-high-limit"}
	case "sl2vl-scope":
		return nil, []string{"group", "across", "across-from", "across-to", "from", "to", "sl2vl-table"}
	}
	return nil, nil
}

// outline splits a file into its blocks and fields.
func outline(file *textfile.File) (*block, error) {
	open, entries := []*block{{}}, 0
	for line := range file.Statements() {
		for line.Text != "" {
			current := open[len(open)-1]
			blocks, _ := contents(current.start.Text)
			word, rest, _ := line.Cut(" \t")
			switch {
			case len(open) > 1 && word.Text == "end-"+current.start.Text:
				open = open[:len(open)-1]
			case slices.Contains(blocks, word.Text):
				entries++
				inner := &block{start: word}
				current.blocks, open = append(current.blocks, inner), append(open, inner)
			default:
				if err := current.addField(line); err != nil {
					return nil, err
				}
				entries += 1 + strings.Count(line.Text, ",")
				rest = line.End()
			}
			if entries > maxEntries {
				return nil, line.Errorf("too many blocks, fields and list items: the limit is %d", maxEntries)
			}
			line = rest
		}
	}
	if last := open[len(open)-1]; len(open) > 1 {
		return nil, last.start.Errorf("the file ends with no end-%s for this block: is it cut short?", last.start.Text)
	}
	return open[0], nil
}

func (b *block) addField(line textfile.Span) error {
	name, value, isField := line.Cut(":")
	blocks, fields := contents(b.start.Text)
	if isField && (b.start.Text == "qos-ulps" || slices.Contains(fields, name.Text)) {
		if value.Text == "" && name.Text != "use" {
			return value.Errorf("%s has no value", name.Quoted())
		}
		b.fields = append(b.fields, field{name, value})
		return nil
	}
	// A list may go on after a line that ends with a comma.
	if n := len(b.fields); n > 0 && !isField && !strings.HasPrefix(line.Text, "end-") && strings.HasSuffix(b.fields[n-1].value.Text, ",") {
		b.fields = append(b.fields, field{b.fields[n-1].name, line})
		return nil
	}
	expected := slices.Clone(blocks)
	for _, name := range fields {
		expected = append(expected, name+":")
	}
	if b.start.Text == "qos-ulps" {
		expected = append(expected, "a rule with its SL after a colon")
	}
	if b.start.Text != "" {
		expected = append(expected, "end-"+b.start.Text)
	}
	return name.Errorf("unexpected %s: want %s%s", name.Quoted(), strings.Join(expected, ", "), textfile.Suggest(name.Text, expected...))
}

// reader turns an outline into a policy. Names are not case sensitive.
type reader struct {
	policy     Policy
	groups     map[string]*PortGroup
	levels     map[string]Level
	ulpDefault *Level
}

func parse(file *textfile.File, err error) (*Policy, error) {
	if err != nil {
		return nil, err
	}
	root, err := outline(file)
	if err != nil {
		return nil, err
	}
	r := reader{groups: map[string]*PortGroup{}, levels: map[string]Level{}}
	// Rules refer to groups and levels, so the sections are read in this order, whatever the file's.
	for _, step := range []struct {
		section string
		read    func(*block) error
	}{
		{"port-groups", each(r.portGroup)},
		{"qos-levels", each(r.level)},
		{"qos-match-rules", each(r.rule)},
		{"qos-ulps", r.ulps},
		{"qos-setup", r.setup},
	} {
		for _, section := range root.blocks {
			if section.start.Text != step.section {
				continue
			}
			if err := step.read(section); err != nil {
				return nil, err
			}
		}
	}
	level, named := r.levels["default"]
	switch {
	case named:
		r.policy.Default = level
	case r.ulpDefault != nil:
		r.policy.Default = *r.ulpDefault
	default:
		return nil, &ParseError{File: file.Name, Line: 1, Column: 1,
			Err: errors.New(`no default level: add a qos-level named "default", or "default : 0" in qos-ulps`)}
	}
	r.policy.remarks = append(r.policy.remarks, differences(file, root)...)
	return &r.policy, nil
}

func (r *reader) addRule(at textfile.Span, rule Rule) error {
	if len(r.policy.Rules) == maxRules {
		return at.Errorf("too many rules: the limit is %d", maxRules)
	}
	r.policy.Rules = append(r.policy.Rules, rule)
	return nil
}

func each(read func(*block) error) func(*block) error {
	return func(section *block) error {
		for _, b := range section.blocks {
			if err := read(b); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *reader) setup(section *block) error {
	if len(section.blocks) > 0 {
		r.remark(section.start, "qos-setup has no effect, as in OpenSM: lane tables come from qos_sl2vl and qos_vlarb_* in opensm.conf")
	}
	return nil
}

// remark keeps a warning for [Policy.Check].
func (r *reader) remark(at textfile.Span, format string, args ...any) {
	if len(r.policy.remarks) < maxWarnings {
		r.policy.remarks = append(r.policy.remarks, at.Errorf(format, args...))
	}
}
