// Package dispatch sends a manager's SMPs: by priority, spread over the devices, and within the
// limits of the wire and of each device.
//
// It queues no SMPs, only the wish to send one. When a port's turn comes, the [Source] that asked
// for it says what to send at that moment, so a job is never out of date when it leaves. All of this
// runs on the manager's loop.
package dispatch

import (
	"errors"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Class is the priority of a job. A lower value goes first.
type Class uint8

// The classes.
const (
	Takeover Class = iota // pointing the ports at a new master
	Repair                // confirming a lost link, and routing around it
	Policy                // P_Keys
	BringUp               // discovering and configuring what is new
	Audit                 // reading back what should be right
	Classes               // the number of classes
)

// Patience is how often a job may fail, or a node stay silent, before that is reported and others stop waiting for it.
const Patience = 3

// ErrStale is given to a job whose port has changed, or whose manager has, since it was sent.
// A Set may or may not have been applied. It does not count as a failure.
var ErrStale = errors.New("the port has changed since the SMP was sent")

// Job is one SMP.
type Job struct {
	Set bool
	// Attribute is what a Set sends, and takes the answer. With nil nothing is sent, and the job succeeds.
	Attribute mad.Attribute
	Modifier  uint32
	// Alone keeps later SMPs from the device until this one is answered. Slow also gives it the long timeout.
	Alone, Slow bool
	// Optional marks an SMP that a sound device may leave unanswered, so that a timeout does not make it silent.
	Optional bool
	// To, if set, has the SMP go to that end port by its LID, which tests the forwarding tables.
	To *topology.Port
	// Overdue, if set, is called once if the answer takes unusually long.
	Overdue func()
	// Done gets the outcome, and returns what is to count as the job's failure, if anything.
	Done func(error) error
}

// Source makes the jobs of one [Queue].
type Source interface {
	// Next returns the SMP that is due and safe at a port now, or false if there is none. It is asked again
	// after each job, and never while one of its jobs is in flight at that port. class is the one that the port
	// was woken with, so that work which can wait is not done in the name of work which cannot.
	Next(port *topology.Port, class Class) (Job, bool)
}

// Limits says how hard the fabric may be driven. All fields but Rate must be set.
type Limits struct {
	// Window is the most SMPs on the wire, and DeviceWindow the most at one device.
	Window, DeviceWindow int
	Timeout, LongTimeout time.Duration
	// Attempts is how often an SMP is sent with each key.
	Attempts int
	// Rate is the most SMPs a second, or 0 for no limit.
	Rate int
	// MKeys returns the M_Keys that an end port may have, the wanted one first. The GUID is 0 if the port is not known yet.
	MKeys func(end mad.GUID) []mad.Key
	// Keyless has Gets sent without a port's own key where they need none, so that they do not renew its lease.
	Keyless bool
}

// Hooks connect a [Dispatcher] to the rest of the manager.
type Hooks struct {
	// MaySend is asked before every SMP and every retry. While it says no, all work waits.
	MaySend func() bool
	// MaySet is asked before each Set. One that it refuses is dropped, and its source is not asked again until it wakes the port.
	MaySet func(mad.AttributeID) bool
	// Overdue tells that a port is late with an answer. The way to it may be broken.
	Overdue func(end *topology.Port, class Class)
	// Troubled tells that a job at a port has failed or no longer does.
	Troubled func(*topology.Port)
	// Silenced tells that an end port has failed to answer once more, or answers again.
	Silenced func(end *topology.Port)
	// Rewrite, if set, replaces each job just before it is sent. A dry run turns Sets into Gets with it.
	Rewrite func(*topology.Port, Job) Job
}
