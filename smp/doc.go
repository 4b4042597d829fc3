// Package smp reads and writes the attributes of switches and adapters with
// subnet management packets.
//
// A [Route] is either a LID, which needs a configured subnet, or a directed
// path, which works from power-on. A [Client] is safe for concurrent use and
// keeps only a small window of SMPs on the wire, since switches drop what they
// cannot keep up with. [Client.Each] keeps that window full.
package smp
