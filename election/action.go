package election

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Action is something that the driver must do or should know. It is one of
// [Discover], [Request], [Trap], [RoleChanged], [MasterChanged], [Distrust],
// [HandoverEnded] and [Alarm]. A driver ignores any that it does not know.
type Action interface{ action() }

// Discover asks for a walk of the fabric, with Gets only. The driver keeps
// trying until it can call [Machine.Discovered].
type Discover struct{}

// Request asks for one SMInfo packet to be sent, at once and with no retry.
// Several may be in flight. The outcome goes to [Machine.Responded].
type Request struct {
	Peer mad.GUID
	// Path picks one of the routes counted by the latest [Found] that named
	// Peer, which need not be in the latest discovery.
	Path int
	// Timeout is how long a response is worth waiting for.
	Timeout time.Duration
	// Control is zero for a Get. Otherwise it is the modifier of a Set of Info.
	Control mad.SMControl
	Info    mad.SMInfo

	serial uint64
}

// Trap asks for trap 144, with the flag for a changed SM priority, to be sent to a master.
type Trap struct{ To mad.GUID }

// RoleChanged reports a new role. A new master must trust nothing that it wrote in an earlier term.
type RoleChanged struct {
	From, To mad.SMState
	Reason   Reason
	// Peer is a new master's predecessor, or the manager that this one gave way to. It may be zero.
	Peer mad.GUID
}

// MasterChanged reports that a standby now follows Master.
type MasterChanged struct{ Master mad.GUID }

// Distrust tells a master that another may have written to the fabric or to the
// store, and is gone. It must drop its pending writes and all that it has cached.
type Distrust struct{ Reason Reason }

// HandoverEnded reports the outcome of a handover, after any change of role.
type HandoverEnded struct {
	// To is the new master, or zero if Err is set.
	To  mad.GUID
	Err error
}

// Alarm reports the start or the end of a condition that needs an operator.
type Alarm struct {
	Kind AlarmKind
	// Peer is the manager at fault.
	Peer   mad.GUID
	Raised bool
}

func (Discover) action()      {}
func (Request) action()       {}
func (Trap) action()          {}
func (RoleChanged) action()   {}
func (MasterChanged) action() {}
func (Distrust) action()      {}
func (HandoverEnded) action() {}
func (Alarm) action()         {}

// Reason says why a role changed or a cache is in doubt.
type Reason string

// The reasons.
const (
	ReasonNoMaster      Reason = "no-master"      // a discovery found no master and no better manager
	ReasonMasterFound   Reason = "master-found"   // a discovery found a master
	ReasonOutranked     Reason = "outranked"      // a better manager is, or is to be, master
	ReasonMasterLost    Reason = "master-lost"    // the master stopped answering, or restarted
	ReasonVacant        Reason = "vacant"         // the manager that was expected to be master is not
	ReasonHandover      Reason = "handover"       // a master sent HANDOVER
	ReasonResigned      Reason = "resigned"       // see [Machine.Resign]
	ReasonSuperseded    Reason = "superseded"     // another manager took over while this one was paused
	ReasonCommanded     Reason = "commanded"      // a master sent DISABLE, STANDBY or DISCOVER
	ReasonStuck         Reason = "stuck"          // see [Machine.Progress]
	ReasonRecovered     Reason = "recovered"      // a stuck manager made progress again
	ReasonPortDown      Reason = "port-down"      // see [Machine.PortDown]
	ReasonLeaseLapsed   Reason = "lease-lapsed"   // the master was paused for longer than its lease
	ReasonRivalGone     Reason = "rival-gone"     // another master has yielded or vanished
	ReasonHandoverDoubt Reason = "handover-doubt" // a HANDOVER went unanswered, and may have arrived
)

// AlarmKind names a condition that needs an operator.
type AlarmKind string

// The kinds of alarm.
const (
	// AlarmRival is a worse master that does not yield. Nothing may be written while it lasts.
	AlarmRival AlarmKind = "rival-master"
	// AlarmKeyMismatch is a manager with another SM_Key, which the election disregards.
	AlarmKeyMismatch AlarmKind = "key-mismatch"
	// AlarmStuck is the local manager's own lack of progress.
	AlarmStuck AlarmKind = "stuck"
)
