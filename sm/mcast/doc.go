// Package mcast turns the members of multicast groups into forwarding tables. It does no I/O.
//
// Each MLID has one tree, so a packet reaches each receiver once and cannot loop.
// Given the unicast tables, the trees keep to their [routing.Hierarchy], so that all
// traffic together closes no credit loop: a tree hangs from the most central switch that
// is above all of its members, or else runs along the backbone. Without the tables it
// follows shortest paths to the centre of the fabric.
//
// A switch keeps its way to the root for as long as that works: joins only add cables, and
// a failure moves only the branch below it, unless the root then no longer serves all members well.
package mcast
