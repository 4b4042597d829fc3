// Package testfabric simulates an InfiniBand fabric in memory. It passes real MAD
// bytes, refuses what hardware refuses, injects faults, and lets a test look at
// what the devices hold without sending a packet.
//
//	fabric := testfabric.New(topo, testfabric.Options{})
//	conn := fabric.Connect(t, topo.Local)
//
// Methods name nodes and ports by those of any [topology.Fabric] with the same node
// GUIDs, and panic on one that the simulation lacks. What they return belongs to
// the topology given to [New].
//
// A Fabric starts no goroutine. With no latency and no [Timing] set, a request is answered before
// Send returns. It works under testing/synctest if it is made inside the bubble.
package testfabric
