package policy

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Edit is what a caller has changed in the policy in force. It is empty if nothing has changed.
type Edit []partitionEdit

type partitionEdit struct {
	key            mad.PKey
	create, remove bool
	settings       *partition.Partition // nil if they stay
	dropped        []memberID
	written        []partition.Member
}

// diffMembers writes as few members as it can, since the file has no more say in those.
//
// Written members go to the end of the list, where they override all others. If that would
// change what a port gets, all members from some keyword on are written as well.
func (change *partitionEdit) diffMembers(have, want *roster) {
	for _, member := range have.distinct() {
		if want.place(idOf(member)) == 0 {
			change.dropped = append(change.dropped, idOf(member))
		}
	}
	wanted := want.distinct()
	for from := len(wanted); from >= 0; from-- {
		if from < len(wanted) && from > 0 && wanted[from].Ports == 0 {
			continue
		}
		change.written = nil
		for i, member := range wanted {
			if was, _ := have.entry(idOf(member)); i >= from || was != member {
				change.written = append(change.written, member)
			}
		}
		unlisted := slices.DeleteFunc(have.distinct(), func(m partition.Member) bool { return want.place(idOf(m)) == 0 })
		result := &partition.Partition{Members: append(unlisted, change.written...)}
		if sameAccess(newRoster(change.key, result), want) {
			return
		}
	}
}
