// Package policy decides which partition policy is in force. It does no I/O and reads no clock.
//
// A [State] has two layers: what a file says, and the edits on top of it. Every entry carries
// the [Stamp] of the change that wrote it, and a State knows all the changes that it has seen.
// Two copies can therefore be merged in any order. An entry that one copy has seen and
// replaced is gone. Entries that were written without knowledge of each other are all kept,
// and the one that grants least is in force.
//
// A State also records which ports may not hold it yet, so that [Judge] can tell an
// interrupted change from a copy that is out of date.
package policy
