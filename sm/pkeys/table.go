package pkeys

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// Table is the whole P_Key table of a port, with its empty entries. Its methods never modify it.
type Table []mad.PKey

// MaxSize is the size of the largest table that a request can address.
const MaxSize = 2048 * mad.PKeysPerBlock

// Size returns how many entries a port's table has.
func Size(port *topology.Port) int { return min(ports.KeyCapacity(port), MaxSize) }

// Modifier returns the attribute modifier of one block of a port's table.
func Modifier(port *topology.Port, block int) uint32 {
	return mad.PKeyTableModifier(addressed(port), block)
}

// addressed returns the port number that a request names. An adapter answers for the port by which the request arrives.
func addressed(port *topology.Port) mad.PortNumber {
	if port.Node.IsSwitch() {
		return port.Number
	}
	return 0
}

// Equal reports whether two tables hold the same keys in the same places. An empty entry may read as 0x0000 or as 0x8000.
func (t Table) Equal(other Table) bool {
	return slices.EqualFunc(t, other, func(a, b mad.PKey) bool { return a == b || !a.IsValid() && !b.IsValid() })
}

// Narrow returns the table without what it grants beyond the wanted keys. It is always safe to write.
func (t Table) Narrow(wanted []mad.PKey) Table { return partition.Fit(t, wanted, len(t)).Narrowed }

// Widen returns the table with just the wanted keys, and those of them that it has no room for. It is safe to write once
// every port that can send has been narrowed. Keys keep their places, as [partition.Fit] describes.
//
// For the switch port in front of a host, pass the host's widened table as wanted.
func (t Table) Widen(port *topology.Port, wanted []mad.PKey) (widened Table, overflow []mad.PKey) {
	if t.holdsJust(wanted) {
		return t, nil
	}
	change := partition.Fit(t, wanted, len(t))
	if len(change.Overflow) > 0 && !ports.IsEnd(port) {
		change = partition.Fit(t, withoutLimitedTwins(wanted), len(t))
	}
	return change.Final, change.Overflow
}

// holdsJust reports whether the table has the wanted keys and no others, with the first in its place.
func (t Table) holdsJust(wanted []mad.PKey) bool {
	count := 0
	for _, key := range t {
		if key.IsValid() {
			count++
		}
	}
	if count != len(wanted) || count == 0 || t[0] != wanted[0] {
		return false
	}
	return !slices.ContainsFunc(wanted[1:], func(key mad.PKey) bool { return !slices.Contains(t, key) })
}

// withoutLimitedTwins leaves out each limited key whose full key is there, since a switch port passes both on the full one.
func withoutLimitedTwins(keys []mad.PKey) []mad.PKey {
	return slices.DeleteFunc(slices.Clone(keys), func(key mad.PKey) bool { return key != key.Full() && slices.Contains(keys, key.Full()) })
}

// Step is the Set of one block of a table.
type Step struct {
	Block int
	// Keys are the block's entries. The last block of a table may have fewer than [mad.PKeysPerBlock].
	Keys []mad.PKey
	// After is the whole table once the Set has been made.
	After Table
}

// NextStep returns the Set of the first block that differs from a target of the same size, or false if none does.
func (t Table) NextStep(target Table) (Step, bool) {
	for start := 0; start < len(t); start += mad.PKeysPerBlock {
		end := min(start+mad.PKeysPerBlock, len(t))
		if !t[start:end].Equal(target[start:end]) {
			return Step{Block: start / mad.PKeysPerBlock, Keys: target[start:end], After: slices.Concat(t[:start], target[start:end], t[end:])}, true
		}
	}
	return Step{}, false
}

// Request returns the attribute to send.
func (s Step) Request() *mad.PKeyTable {
	request := new(mad.PKeyTable)
	copy(request.Keys[:], s.Keys)
	return request
}

// Check returns an error unless the answer to the Set shows the new keys.
func (s Step) Check(answer *mad.PKeyTable) error {
	if !Table(s.Keys).Equal(answer.Keys[:len(s.Keys)]) {
		return fmt.Errorf("block %d of the P_Key table does not hold what was written", s.Block)
	}
	return nil
}
