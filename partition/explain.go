package partition

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

// Explanation says whether two ports can talk, and why.
type Explanation struct {
	// Partitions holds the keys of the partitions in which they can talk.
	Partitions []mad.PKey
	// Reasons has a sentence for each partition of which either port is a member.
	Reasons []string
}

// CanTalk reports whether some partition lets the ports talk.
func (e Explanation) CanTalk() bool { return len(e.Partitions) > 0 }

// String gives the verdict, and then the reasons, one to a line.
func (e Explanation) String() string {
	verdict := "the ports cannot talk"
	if e.CanTalk() {
		verdict = "the ports can talk"
	}
	return strings.Join(append([]string{verdict}, e.Reasons...), "\n  ")
}

// Explain says whether the policy lets two ports talk, and which entries decide that.
func (p *Plan) Explain(a, b mad.GUID) Explanation {
	var e Explanation
	for _, port := range [...]mad.GUID{a, b} {
		if p.Keys(port) == nil {
			e.Reasons = append(e.Reasons, fmt.Sprintf("no port on the fabric has the GUID %v", port))
		}
	}
	if e.Reasons != nil {
		return e
	}
	for i := range p.partitions {
		part := &p.partitions[i]
		keyA, keyB := p.Key(a, part.Key), p.Key(b, part.Key)
		verdict := "no"
		switch {
		case keyA == 0 && keyB == 0:
			continue
		case keyA.Matches(keyB):
			verdict = "yes"
			e.Partitions = append(e.Partitions, part.Key)
		case keyA == keyB:
			verdict = "no, neither is a full member"
		}
		e.Reasons = append(e.Reasons, fmt.Sprintf("in %v: %s: %v %s; %v %s", part, verdict, a, p.standing(a, part), b, p.standing(b, part)))
	}
	return e
}

// standing describes a port's membership and where that comes from.
func (p *Plan) standing(port mad.GUID, part *Partition) string {
	key := p.Key(port, part.Key)
	if key == 0 {
		return "is no member"
	}
	for _, member := range slices.Backward(part.Members) {
		if member.GUID != port && !member.Ports.covers(p.kinds[p.ports[port]]) && (member.Ports != Self || port != p.self) {
			continue
		}
		if key.IsFull() && member.Membership == Limited {
			break
		}
		if member.Ports == 0 {
			return fmt.Sprintf("is listed as %v", member.Membership)
		}
		return fmt.Sprintf("is %v through %v", member.Membership, member.Ports)
	}
	if key.IsFull() {
		return "is full as the manager's port"
	}
	return "is limited by default"
}
