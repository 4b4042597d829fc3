package sm

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// ErrStopped is returned when [Manager.Run] has ended.
var ErrStopped = status.ErrStopped

// Snapshot is what a [Manager] knew at one moment. It never changes, and nothing
// that its methods return may be modified.
type Snapshot struct {
	role     mad.SMState
	reason   election.Reason
	self     mad.GUID
	master   mad.GUID
	managers []mad.SMInfo
	alarms   []Problem
	storeErr error
	// protected and admitted follow the keys.
	protected bool
	admitted  []mad.GUID
	outcome
	policy    *PolicyStatus
	lastEvent uint64
	stopped   bool
	replaced  chan struct{} // closed when there is a later Snapshot
}

// outcome is the subnet as a master's verdict, or a standby's reading, left it.
type outcome struct {
	fabric             *topology.Fabric
	seenAt             time.Time // when the fabric was published
	tables             *routing.Tables
	engine             string
	configured         bool // by this manager, in its present term
	warm               bool // a standby has read all tables
	problems, warnings []Problem
}

// Role returns the manager's role.
func (s *Snapshot) Role() mad.SMState { return s.role }

// Reason tells why the manager took its role.
func (s *Snapshot) Reason() election.Reason { return s.reason }

// Self returns the GUID of the manager's port.
func (s *Snapshot) Self() mad.GUID { return s.self }

// Master returns the GUID of the master's port, or 0 if none is known.
func (s *Snapshot) Master() mad.GUID { return s.master }

// Managers returns the other managers, as they last described themselves.
func (s *Snapshot) Managers() []mad.SMInfo { return s.managers }

// Fabric returns the fabric, or nil before the first discovery.
func (s *Snapshot) Fabric() *topology.Fabric { return s.fabric }

// Tables returns the unicast routes, or nil if they are not known yet.
func (s *Snapshot) Tables() *routing.Tables { return s.tables }

// Engine names the engine that made a master's routes.
func (s *Snapshot) Engine() string { return s.engine }

// Partitions returns the partition policy: a master's, or the one that a standby would start from.
func (s *Snapshot) Partitions() *partition.Policy { return s.policy.Partitions() }

// Policy tells where the entries of [Snapshot.Partitions] come from, and whether it is taken for the latest.
func (s *Snapshot) Policy() *PolicyStatus { return s.policy }

// Configured reports whether this manager is master and has been over the whole subnet.
// [Snapshot.Problems] tells what it could not put right.
func (s *Snapshot) Configured() bool { return s.role == mad.SMMaster && s.configured }

// Warm reports whether this manager is a standby that has read the fabric's tables, and so can take over at once.
// On a protected fabric it also needs the keys. While it lacks them, [Snapshot.Warnings] says so.
func (s *Snapshot) Warm() bool { return s.role == mad.SMStandby && s.warm }

// Up reports whether the subnet is configured with no problem: every reachable port
// is Active, every write was acknowledged, and the routes were verified.
func (s *Snapshot) Up() bool { return s.Configured() && len(s.problems)+len(s.alarms) == 0 }

// Problems returns what keeps the subnet from being up.
func (s *Snapshot) Problems() []Problem { return slices.Concat(s.alarms, s.problems) }

// Warnings returns what deserves a look, although the subnet works.
func (s *Snapshot) Warnings() []Problem {
	warnings := slices.Clip(s.warnings)
	for _, err := range s.policy.Warnings() {
		warnings = append(warnings, Problem{Err: err})
	}
	if s.storeErr != nil {
		warnings = append(warnings, Problem{Err: s.storeErr})
	}
	return warnings
}

// LastEvent returns the Sequence of the last [Event] before the snapshot.
func (s *Snapshot) LastEvent() uint64 { return s.lastEvent }
