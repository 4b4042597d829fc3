package authority

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

// Succession is what a master knows of the one before it.
type Succession struct {
	// Predecessor is the port of the last master. It is this manager's own after a restart, and 0 if none is known.
	Predecessor mad.GUID
	// Ours is set if that has been seen to be of this make, though perhaps of a version that copies nothing.
	Ours bool
	// Leased is set if it has promised this manager all that it has acknowledged.
	Leased bool
}

// doubts is what an [Authority] knows about other copies of the policy. Its mu guards it.
type doubts struct {
	begun, decided bool
	succession     Succession
	// disturbances counts the other masters that have been at work during this term.
	disturbances int
	// doubted counts the times that the evidence has gone out of date.
	doubted int
	// rivals holds those that have since the last decision, as far as they are known.
	rivals []mad.GUID

	// read is set if the Store can hold nothing that has not been merged, and overdue once it has had its time.
	read, overdue, shared bool
	// saved is a revision that the Store should have. putBack is set once it has been found without that, so that it may lack more.
	saved   policy.Revision
	putBack bool
	// lost is the count of a revision of which the Store holds only parts.
	lost  uint64
	peers map[mad.GUID]contact
	// recorded is the last master that this manager's own copy knows of, and gone holds the managers that this master had seen leave.
	recorded mad.GUID
	gone     []mad.GUID
	// format1 is this manager's copy in format 1, until it is known whether that can be the latest.
	format1  *policy.State
	migrated bool

	shown bool
	// evidence is dropped once it has confirmed the policy, since the ports then move on.
	evidence    []policy.Holding
	differences []policy.Difference
	// suspects holds the ports that differed in the first evidence, once a second has been asked for.
	suspects []mad.GUID
	// inherited is the policy without the changes of this term. It is kept under a hold, while no other master can have seen the term's work.
	inherited *policy.State
	// enriched is set if a merge has changed a policy that the ports contradict.
	enriched bool
}

// contact tells how the latest call to a peer went.
type contact uint8

const (
	unasked contact = iota
	heard
	silent
	foreign
)

func (d *doubts) isStalled() bool { return !d.decided && !d.read && d.overdue }

func (d *doubts) isListening() bool {
	for port, c := range d.peers {
		if c == unasked && (port != d.succession.Predecessor || !d.succession.Leased || d.decided) {
			return true
		}
	}
	return false
}
