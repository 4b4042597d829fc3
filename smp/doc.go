// Package smp reads and writes the attributes of switches and adapters with
// subnet management packets.
//
// A [Route] is either a LID, which needs a configured subnet, or a directed
// path, which works from power-on. A [Client] is safe for concurrent use and
// keeps only a window of SMPs on the wire, and a much smaller one for each device,
// since devices drop what they cannot keep up with. [Client.Each] keeps the window full.
package smp
