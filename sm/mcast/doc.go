// Package mcast turns the members of multicast groups into the switches' multicast forwarding tables.
//
// A [Forest] computes the tables and does no I/O. [Write] puts them into the switches, and [Read] reads them back.
// A manager that uses package saserver needs only those two, since the server keeps a Forest of its own.
//
// Each multicast LID (MLID) has one tree, so a packet reaches each receiver once and cannot loop. Given the
// unicast tables, the trees keep to their [routing.Hierarchy], so that unicast and multicast traffic together
// close no credit loop. The root of a tree is then the most central switch that is above all of its members,
// and if there is none, the tree runs along the hierarchy's backbone. Without the unicast tables, a
// tree follows shortest paths to the centre of the fabric.
//
// A switch keeps its path to the root for as long as that works. A join therefore only adds cables, and a
// failure moves only the branch below it, unless the root then no longer serves all members well.
package mcast
