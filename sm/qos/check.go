package qos

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

const maxWarnings = 200

// Check returns warnings about what is valid in p but has no effect, is at odds with
// the partitions, which may be nil, or means something else to OpenSM. Those that arose
// in reading a file are of type [*ParseError]. If p is not valid, the only warning is the error of
// [Policy.Validate].
func (p *Policy) Check(partitions *partition.Policy) []error {
	if err := p.Validate(); err != nil {
		return []error{err}
	}
	warnings := slices.Clone(p.remarks)
	if partitions == nil {
		return warnings
	}
	if err := checkIPoIBRules(p.ipoibRules, partitions); err != nil {
		warnings = append(warnings, err)
	}
	warn := func(rule int, format string, args ...any) {
		if len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Errorf("QoS rule %d %s", rule+1, fmt.Sprintf(format, args...)))
		}
	}
	names, byKey := map[string]int{"Default": 1}, map[mad.PKey]*partition.Partition{mad.DefaultPKey: {}}
	for i := range partitions.Partitions {
		part := &partitions.Partitions[i]
		byKey[part.Key.Base()] = part
		if part.Name != "Default" || part.Key.Base() != mad.DefaultPKey {
			names[part.Name]++
		}
	}
	checked := map[*PortGroup]bool{}
	for i, rule := range p.Rules {
		for _, keys := range rule.PKeys {
			switch part := byKey[keys.First.Base()]; {
			case keys.First != keys.Last:
			case part == nil:
				warn(i, "is for P_Key %v, which no partition has", keys.First)
			case part.IPoIB && part.SL != rule.Level.SL:
				warn(i, "gives SL %d to paths in partition %v, whose broadcast group has SL %d", rule.Level.SL, part, part.SL)
			}
		}
		for _, group := range slices.Concat(rule.Source, rule.Destination) {
			for j := 0; !checked[group] && j < len(group.Partitions); j++ {
				switch name := group.Partitions[j]; {
				case names[name] == 0:
					warn(i, "is for the members of partition %s, which is not defined", textfile.Quote(name))
				case names[name] > 1 || len(name) > openSMName:
					warn(i, "is for the members of partition %s, a name too long or too common for OpenSM: use pkey", textfile.Quote(name))
				}
			}
			checked[group] = true
		}
	}
	return warnings
}
