// Package saserver is the subnet administration (SA) of a master subnet manager.
//
// Paths and inventory come from the last [Subnet] that was published, and are read
// without locks. What hosts register (groups, memberships, services,
// subscriptions and alias GUIDs) lives in the [Server]. It sends no SMP and
// stores nothing itself: the manager fetches the wanted tables with
// [Server.Changes], and the state to keep with [Server.Export].
package saserver
