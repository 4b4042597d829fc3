// Package partition describes which ports of a fabric may talk to each other.
//
// A [Policy] is a list of partitions and their members. Build one in Go, or
// read OpenSM's partitions.conf with [ReadFile]; [Policy.MarshalText] writes
// that format. [Policy.Check] looks for likely mistakes.
//
// [Policy.Plan] applies a policy to a fabric. The [Plan] gives each port's keys
// and the multicast groups to create, and explains why two ports can or cannot
// talk. [Fit] places a port's keys in its P_Key table.
//
// Two ports can talk if they share a partition in which at least one is a full
// member. Every port is a member of the default partition, 0x7fff: a limited
// one unless the policy says otherwise. The subnet manager's own port is always
// a full member of it, since hosts could not reach the SA otherwise.
package partition
