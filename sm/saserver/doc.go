// Package saserver is subnet administration (SA), the part of a master subnet manager that hosts talk to.
// It tells them of paths and devices, and keeps their multicast groups, services, subscriptions and alias GUIDs.
//
// A manager calls [Listen] once. Each time that it becomes master, it makes a [Server] and has that
// serve the listener. It gives the server a new [Subnet] whenever the fabric has changed. Paths and
// the records of devices come from the latest Subnet, and are answered without a lock.
//
// The server sends no SMP. When [Server.Changed] receives, the manager fetches the multicast tables and
// alias GUIDs that the devices should hold with [Server.Changes], and writes them.
//
// The server stores nothing either. A manager that wants a successor to have what hosts have registered
// stores the result of [Server.Export], and the successor passes that to [Server.Restore].
package saserver
