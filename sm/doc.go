// Package sm is an InfiniBand subnet manager to embed in a program.
//
// A [Manager] discovers the fabric, assigns LIDs, programs routes, partitions and
// QoS, and answers subnet administration. It elects a master with the other
// managers of the subnet, OpenSM included, and as a standby it stays warm, so that
// a takeover changes no route.
//
// Every change goes through one loop: observe the fabric, plan, write what
// differs, and publish a [Snapshot]. Watch with [Manager.Await] and
// [Manager.Events], and steer with [Manager.UpdatePartitions], [Manager.Reload]
// and [Manager.Handover].
//
// What the fabric cannot tell a successor is kept in a [Store].
package sm
