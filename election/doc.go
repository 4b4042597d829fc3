// Package election is the state machine by which InfiniBand's subnet managers
// agree on one master. It does no I/O, reads no clock and starts no goroutine,
// so the same inputs always give the same actions.
//
// A driver owns a [Machine] from one goroutine. It calls a method for each
// event, and [Machine.Tick] when [Machine.Deadline] comes. After each call it
// carries out [Machine.Actions] in order, and then publishes [Machine.Lease] to
// whatever writes to the fabric.
//
// # Rank
//
// The higher priority wins, and then the lower port GUID. A master hands over
// to a standby that outranks it, and the worse of two masters yields to the
// better. A manager with another SM_Key takes no part, and raises an [Alarm].
//
// # Failure
//
// A master named to [Machine.Recognize] is polled ten times in
// [Config.FailoverAfter]. When it misses a few polls, the standby tries several
// paths at once and asks every other manager. If none is master or a better
// standby, it takes over with no new discovery. It does so sooner if the
// master's port answers that no manager runs there. A master that turns out to
// have been only slow gets twice as long the next time, so that managers that are
// short of CPU time do not keep replacing each other.
//
// Any other master may be silent for many seconds while it is busy. It gets
// OpenSM's timing, and its loss leads to a new discovery.
//
// Silence is counted in polls, not in time, so a standby that was itself paused
// does not blame the master.
package election
