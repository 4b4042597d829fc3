// Package lft reads and writes the linear forwarding tables (LFTs) of switches.
//
// A table names an exit port for each LID, and is written 64 LIDs at a time. While some switches hold new
// entries and others old ones, packets could circle between them and block the fabric. So [Write] sends
// each block in waves, in an order in which no packet can loop, and sends only the blocks that differ.
//
// The functions take the Tables that an engine of package routing has computed for a discovered Fabric.
// They wait until they are done, and keep the Switch field of the nodes up to date. A manager that must
// never wait gets the same order from a [Schedule].
package lft
