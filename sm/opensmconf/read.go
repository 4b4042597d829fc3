package opensmconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/sm"
)

// null is how OpenSM writes that an option has no value.
const null = "(null)"

func (r *reader) readOptions(file *source) {
	const openSMLine = 1022
	checkSavedForm(r, file, skipsBadLines, "OpenSM may pass over options")
	checkLineLengths(r, file, openSMLine)
	known := 0
	statements := 0
	for line := range file.Statements() {
		statements++
		name, value, _ := line.Cut(" \t=")
		isKnown := kindOf(name.Text) != unknownOption
		if isKnown {
			known++
		}
		switch {
		case !isKnown:
			r.unknown(name)
		case strings.HasPrefix(line.Slice(len(name.Text), len(line.Text)).Text, "="):
			r.warn(name, "this line has no effect, as in OpenSM: write %s and its value with no \"=\"", name.Text)
		default:
			r.option(name, unquote(value))
		}
	}
	if known == 0 && statements > 1 {
		r.ok(file.Errorf(0, 0, "the file holds no option of OpenSM's: is it an opensm.conf?"))
	}
	if len(r.vendorOnly) > 0 {
		r.Warnings = append(r.Warnings, file.Errorf(0, 0, "only NVIDIA's subnet manager has these options, which have no effect: %s",
			strings.Join(r.vendorOnly, ", ")))
	}
}

func unquote(value textfile.Span) textfile.Span {
	if n := len(value.Text); n >= 2 && (value.Text[0] == '"' || value.Text[0] == '\'') && value.Text[n-1] == value.Text[0] {
		return value.Slice(1, n-1)
	}
	return value
}

func (r *reader) override(values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch kindOf(name) {
		case unknownOption:
			r.ok(errors.New(explainUnknown(name)))
		case vendorOption:
			r.ok(fmt.Errorf("only NVIDIA's subnet manager has the option %s", name))
		default:
			r.option(textfile.Word("", name), textfile.Word("", values[name]))
		}
	}
}

// option applies one known option.
func (r *reader) option(name, value textfile.Span) {
	earlier, repeated := r.given[name.Text]
	if repeated && inFile(name) && earlier.Text != value.Text {
		r.warn(name, "%s is set on line %d too: the last value holds", name.Text, earlier.Line)
	}
	r.given[name.Text] = value
	switch kindOf(name.Text) {
	case honouredOption:
		r.ok(honoured[name.Text](r, setting{name, value}))
	case ignoredOption:
		ignored(r, name, value)
	default:
		if effect := vendorFeatures[name.Text]; effect != "" && !isOff(value.Text) {
			r.warn(name, "%s has no effect, since only NVIDIA's subnet manager has it: %s", name.Text, effect)
		} else if !repeated {
			r.vendorOnly = append(r.vendorOnly, name.Text)
		}
	}
}

func (r *reader) unknown(name textfile.Span) {
	if len(r.Warnings) <= maxMessages { // Looking for a similar name is slow.
		r.warn(name, "%s", explainUnknown(name.Text))
	}
}

func explainUnknown(name string) string {
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		return "this line has no effect: it does not start with an option's name" // The word may be a key, so it is not quoted.
	}
	// A key may have been run into its option's name.
	name, _, _ = strings.Cut(name, "0x")
	truth := myths[name]
	if truth != "" {
		return fmt.Sprintf("there is no option %s, in OpenSM either: %s", name, truth)
	}
	return fmt.Sprintf("unknown option %s has no effect%s", textfile.Quote(name), textfile.Suggest(name, optionNames()...))
}

// combine settles the options that depend on each other, and so not on their order.
func (r *reader) combine() {
	c := &r.Config
	if r.noEnforcement {
		c.Isolation.Enforcement = sm.EnforceOff
	}
	if c.Isolation.Enforcement != sm.EnforceBoth {
		at := r.given["part_enforce"]
		if r.noEnforcement {
			at = r.given["no_partition_enforcement"]
		}
		r.warn(at, "switches will not check P_Keys in both directions, so a host that rewrites its own table can leave its partitions")
	}
	if r.heavySweeps {
		c.Sweep.FullInterval = cmp.Or(c.Sweep.Interval, 10*time.Second)
	}
	if c.Keys.Protection > 0 && c.Keys.M == 0 {
		r.warn(r.given["m_key_protection_level"], "m_key_protection_level protects nothing while m_key is 0")
	}
	checkKeyLease(r)
	if c.Sweep.LongTimeout != 0 {
		c.Sweep.LongTimeout = max(c.Sweep.LongTimeout, c.Sweep.Timeout)
	}
	if given, ok := r.given["subnet_prefix"]; ok && c.Addresses.Prefix == 0 && len(r.errs) == 0 {
		r.warn(given, "subnet_prefix 0 sets no prefix, where OpenSM would give the ports a prefix of 0")
	}
	if master := c.Election.MasterPriority; master != 0 && master < c.Priority {
		r.warn(r.given["master_sm_priority"], "master_sm_priority has no effect below sm_priority")
	}
}
