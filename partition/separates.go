package partition

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Separates reports whether the policy keeps any host from any other in some partition. It is
// false only if every host is a full member of the default partition, and of each other that has members.
func (p *Policy) Separates() bool {
	return p.Partition(mad.DefaultPKey) == nil || slices.ContainsFunc(p.Partitions, func(part Partition) bool {
		return (len(part.Members) > 0 || part.isDefault()) && !part.isOpen()
	})
}

// isOpen reports whether every host is a full member.
func (p *Partition) isOpen() bool {
	for _, member := range slices.Backward(p.Members) {
		everyHost := member.Ports.covers(mad.NodeCA)
		switch {
		case member.Membership == Limited && (everyHost || member.GUID != 0):
			return false
		case everyHost:
			return true
		}
	}
	return false
}
