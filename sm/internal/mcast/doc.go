// Package mcast turns the members of multicast groups into forwarding tables. It does no I/O.
//
// Each MLID has one tree, so a packet reaches each receiver once and cannot
// loop. A tree follows shortest paths to a root at the centre of the fabric. In a
// fat tree that is a top switch, so no packet turns upwards after going down, as
// with the unicast routes. A switch keeps its way to the root for as long as that
// works: joins only add cables, and a failure moves only the branch below it,
// unless another root is then closer to the members.
package mcast
