package partition

import (
	"fmt"
	"slices"
)

// CheckLimits returns an error if p lists more members, or has more partitions with all ports of a kind, than [Read] accepts.
// A manager checks every change that adds to its policy, wherever it comes from.
func (p *Policy) CheckLimits() error {
	entries, wide := 0, 0
	for i := range p.Partitions {
		members := p.Partitions[i].Members
		entries += len(members)
		if slices.ContainsFunc(members, func(m Member) bool { return m.Ports != 0 && m.Ports != Self }) {
			wide++
		}
	}
	switch {
	case entries > fileLimits.entries:
		return fmt.Errorf("%w: it lists %d members in all, and the limit is %d", ErrTooLarge, entries, fileLimits.entries)
	case wide > fileLimits.wide:
		return fmt.Errorf("%w: %d partitions have all ports of a kind, and the limit is %d", ErrTooLarge, wide, fileLimits.wide)
	}
	return p.Validate()
}
