// Package routing computes, checks and repairs the unicast forwarding tables of a fabric.
//
// An [Engine] turns a [Request] into [Tables]. The packages ftree, updn and minhop hold
// three engines, a [Chain] tries several in turn, and a [Builder] lets you write your own.
// Given the previous tables, an engine changes only the entries that broke.
//
// [Verify] grades anybody's tables, [Tables.Trace] follows one route, and [WriteOrder]
// says in which order to send changes to the switches. [Tables.Hierarchy] and [Tables.PortGroups]
// tell which other cables multicast and adaptive routing may use without a deadlock. Nothing here does
// I/O on a fabric, and the same input always gives the same bytes.
package routing
