package sm

import (
	"bytes"

	"github.com/ibkit/ibkit/mad"
)

// coverage has a bit for the LID of each port whose registrations a master holds in full. One
// that is cut off has lost them, though its host does not know, and so must register again.
type coverage []byte

func (c coverage) has(lid mad.LID) bool { return int(lid/8) < len(c) && c[lid/8]>>(lid%8)&1 != 0 }

func (c coverage) with(lid mad.LID) coverage {
	if missing := int(lid/8) + 1 - len(c); missing > 0 {
		c = append(c, make(coverage, missing)...)
	}
	c[lid/8] |= 1 << (lid % 8)
	return c
}

// saveCoverage must come before subnet administration drops the ports that have left.
func (t *term) saveCoverage() {
	var covered coverage
	for end := range t.known.fabric.EndPorts() {
		if state := t.known.port(end); state.ours && !state.reregister {
			covered = covered.with(end.LID())
		}
	}
	if value := encodeCoverage(covered); t.dry == nil && !bytes.Equal(value, t.keeper.latestValue(keyCoverage)) {
		t.keeper.putValue(keyCoverage, value)
	}
}

// carriedOver reports whether this manager has all that a port has registered with its master.
func (t *term) carriedOver(port *mad.PortInfo) bool {
	return orDefault(t.inherited.Load(), nil).has(port.LID) && port.MasterSMLID == t.predecessorLID
}
